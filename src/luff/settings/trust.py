"""Which of a project's files count. The user decides for one version of a file, and is asked again when it changes."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from luff.disk import replace_file
from luff.errors import UsageError
from luff.settings.home import luff_home
from luff.system import private_folder

_DECLINED = b"declined "


def is_trusted(file: Path, content: bytes) -> bool:
    return _verdict(file) == _digest(content)


def was_declined(file: Path, content: bytes) -> bool:
    return _verdict(file) == _DECLINED + _digest(content)


def why_not(file: Path) -> str:
    was_trusted = (verdict := _verdict(file)) and not verdict.startswith(_DECLINED)
    return "it has changed since you trusted it" if was_trusted else "you have not trusted it"


def decide(file: Path, content: bytes, *, trusted: bool) -> None:
    """Record the user's answer about the very `content` that they were shown."""
    record = _record(file)
    try:
        private_folder(record.parent)
        record.write_bytes((b"" if trusted else _DECLINED) + _digest(content))
    except OSError as error:
        raise UsageError(f"Cannot record your trust in {record.parent}: {error.strerror}.") from None


def deny_rules(file: Path) -> list[str]:
    """Those of the version that was last trusted. A change that drops one widens, and so waits for trust."""
    record = _record(file).with_suffix(".deny")
    return list(json.loads(record.read_bytes())) if record.exists() else []


def keep_deny_rules(file: Path, rules: list[str]) -> None:
    if rules != deny_rules(file):
        with contextlib.suppress(OSError):  # Luff's folder may be read-only, and the rules hold for this run anyway.
            replace_file(_record(file).with_suffix(".deny"), json.dumps(rules).encode(), mode=0o600)


def _verdict(file: Path) -> bytes:
    return record.read_bytes() if os.access(record := _record(file), os.R_OK) else b""


def _record(file: Path) -> Path:
    return luff_home() / "trusted" / hashlib.sha256(os.fsencode(file)).hexdigest()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
