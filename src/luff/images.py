"""The images that a user attaches to a message."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from luff.core.conversation import MAX_IMAGE_BYTES, Image
from luff.core.inbox import checked_image
from luff.errors import UsageError

ImageSource: TypeAlias = Image | bytes | str | os.PathLike[str]


def load_images(sources: Sequence[ImageSource]) -> tuple[Image, ...]:
    if isinstance(sources, str | bytes | os.PathLike):
        raise UsageError("`images` is a list, even of one image.")
    return tuple(checked_image(*_read(source, number), len(sources)) for number, source in enumerate(sources, 1))


def from_base64(encoded: Sequence[str]) -> tuple[Image, ...]:
    try:
        return load_images([base64.b64decode(each, validate=True) for each in encoded])
    except ValueError:
        raise UsageError("images: each has to be base64.") from None


def _read(source: ImageSource, number: int) -> tuple[bytes, str]:
    if isinstance(source, Image | bytes):
        return source.data if isinstance(source, Image) else source, f"Image {number}"
    path = Path(source)
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a file")
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_BYTES + 1), str(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the image {path}: {getattr(error, 'strerror', error)}.") from None
