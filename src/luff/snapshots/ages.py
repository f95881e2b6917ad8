"""Telling a file that has been made from one that has only been moved here, or come into sight."""

import os
import struct
import sys
from pathlib import Path


def is_older_than(moment: float, path: Path, status: os.stat_result) -> bool:
    """An archive or `cp -p` gives a new file an old date, so its birth decides. In doubt it is old."""
    if status.st_mtime >= moment:
        return False
    born = _birth_of(path, status)
    return born is None or born < moment


if sys.platform == "linux":
    _AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
    _STATX_BYTES, _BTIME_OFFSET = 256, 80

    def _birth_of(path: Path, status: os.stat_result) -> float | None:
        """Python does not reach `statx`."""
        import ctypes

        statx, result = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_STATX_BYTES)
        if statx is None or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, result):
            return None
        (known,), (seconds,) = struct.unpack_from("I", result), struct.unpack_from("q", result, _BTIME_OFFSET)
        return seconds + 1 if known & _STATX_BTIME else None

elif sys.platform == "win32":

    def _birth_of(path: Path, status: os.stat_result) -> float | None:
        return getattr(status, "st_birthtime", status.st_ctime)

else:

    def _birth_of(path: Path, status: os.stat_result) -> float | None:
        """On macOS an old date moves the birth back too, so there such a file passes for an old one, and stays."""
        return getattr(status, "st_birthtime", None)
