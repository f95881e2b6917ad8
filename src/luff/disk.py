"""Reading a file that a stranger may have made, and replacing a file with all that it carries besides its bytes."""

import contextlib
import errno
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path


def read_regular(path: Path, limit: int) -> bytes:
    """Raises `OSError` for a device, a pipe, or a file of over `limit` bytes. A clone can link to any of those."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise OSError(errno.EFBIG, f"it is over {limit // 1000:,} kB, which is the limit", str(path))
    return content


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write beside the file and rename, so that it is never seen half written. `mode` is for a new file."""
    exists = path.exists()
    with _beside(path) as temporary:
        _write_new(temporary, content, 0o600 if exists else mode)
        if exists:
            _take_the_place_of(path, temporary)
        else:
            temporary.replace(path)


def put_file(path: Path, content: bytes, mode: int) -> None:
    """As `replace_file`, but the file gets exactly this mode, and takes the place of a link."""
    is_a_file = path.is_file() and not path.is_symlink()
    if is_a_file and stat.S_IMODE(path.stat().st_mode) == mode:
        return replace_file(path, content)
    with _beside(path) as temporary:
        _write_new(temporary, content, 0o600)
        if is_a_file:
            _copy_attributes(path, temporary)
        temporary.chmod(mode)
        temporary.replace(path)
    return None


def put_link(path: Path, target: bytes) -> None:
    with _beside(path) as temporary:
        temporary.symlink_to(os.fsdecode(target))
        temporary.replace(path)


def remove_half_written(paths: Iterable[Path]) -> None:
    """Remove what a process that died in the middle of replacing one of these files has left beside it."""
    prefixes = {(path.parent, _temporary_prefix(path)) for path in paths}
    for folder in {folder for folder, _ in prefixes}:
        with contextlib.suppress(OSError):
            for temporary in list(folder.glob(".luff-*.tmp")):
                if (folder, temporary.name.rpartition("-")[0]) in prefixes:
                    temporary.unlink()


def _temporary_prefix(path: Path) -> str:
    """It tells whose replacement a temporary file is. The file's own name could make that one's too long."""
    return f".luff-{zlib.crc32(os.fsencode(path.name)):08x}"


@contextlib.contextmanager
def _beside(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f"{_temporary_prefix(path)}-{os.urandom(4).hex()}.tmp")
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _write_new(path: Path, content: bytes, mode: int) -> None:
    path.touch(mode=mode, exist_ok=False)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


if sys.platform == "win32":

    def _take_the_place_of(original: Path, temporary: Path) -> None:
        """Unlike a rename, ReplaceFile keeps the access list, the attributes and the named streams."""
        import ctypes

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        if not kernel.ReplaceFileW(str(original), str(temporary), None, 0, None, None):
            error = ctypes.WinError(ctypes.get_last_error())
            if original.exists():
                raise error
            temporary.replace(original)  # It failed after it had removed the original.

else:

    def _take_the_place_of(original: Path, temporary: Path) -> None:
        status = original.stat()
        with contextlib.suppress(PermissionError):
            os.chown(temporary, status.st_uid, status.st_gid)
        _copy_attributes(original, temporary)
        temporary.chmod(stat.S_IMODE(status.st_mode))
        temporary.replace(original)


if sys.platform == "linux":
    _ACCESS_LIST = "system.posix_acl_access"
    # These vouch for the old content, and the system drops or recomputes them when a file is written.
    _OF_THE_CONTENT = ("security.capability", "security.ima", "security.evm")

    def _copy_attributes(original: Path, copy: Path) -> None:
        """An access list is an extended attribute here. If it cannot be kept, the write fails."""
        try:
            names = os.listxattr(original)
        except OSError as error:
            if error.errno in (errno.ENOTSUP, errno.ENOSYS):
                return
            raise
        if _ACCESS_LIST not in names and _ACCESS_LIST in os.listxattr(copy):  # It has its folder's default list.
            os.removexattr(copy, _ACCESS_LIST)
        for name in (name for name in names if name not in _OF_THE_CONTENT):
            try:
                os.setxattr(copy, name, os.getxattr(original, name))
            except OSError:
                if not name.startswith("security."):  # Only an administrator may set those.
                    raise

elif sys.platform == "darwin":
    _COPYFILE_ACL, _COPYFILE_XATTR = 1, 4

    def _copy_attributes(original: Path, copy: Path) -> None:
        import ctypes

        system = ctypes.CDLL(None, use_errno=True)
        failed = system.copyfile(os.fsencode(original), os.fsencode(copy), None, _COPYFILE_ACL | _COPYFILE_XATTR)
        if failed and (code := ctypes.get_errno()) != errno.ENOTSUP:
            raise OSError(code, os.strerror(code), str(original))

else:

    def _copy_attributes(original: Path, copy: Path) -> None:
        """Python reaches no extended attributes on the other systems."""
