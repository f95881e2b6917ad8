"""Downloads from Hugging Face. They go to its own cache, so its settings and mirrors apply and programs share them."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from luff.core.text import one_line
from luff.errors import ModelUnavailableError

T = TypeVar("T")


def download(repository: str, name: str, *, revision: str | None = None, sha256: str | None = None) -> Path:
    """With no `sha256`, the file is checked against the hub's, which has one for every large file."""
    from huggingface_hub import hf_hub_download

    expected = sha256 or metadata(repository, name).etag or ""
    path = Path(ask(repository, lambda: hf_hub_download(repository, name, revision=revision)))
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if re.fullmatch(r"[0-9a-f]{64}", expected) and found != expected:
        for each in {path.resolve(), path}:
            each.unlink()
        raise ModelUnavailableError(
            f"{name} of {repository} has the SHA-256 {found}, and should have {expected}. It was deleted: try again."
        )
    return path


def metadata(repository: str, name: str) -> Any:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    return ask(repository, lambda: get_hf_file_metadata(hf_hub_url(repository, name)))


def ask(repository: str, request: Callable[[], T]) -> T:
    try:
        return request()
    except Exception as error:  # The hub's errors and its HTTP client's share no other base.
        status = getattr(getattr(error, "response", None), "status_code", None)
        why = f"HTTP {status}" if status else one_line(str(error), 200)
        raise ModelUnavailableError(f"Cannot download {repository} ({why}).") from None
