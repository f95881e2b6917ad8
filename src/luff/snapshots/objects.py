"""The contents that one session can take back, as git objects.

They are written and read here as loose objects, so the file tools' undo needs no git. Where there is one, it packs
the large ones, which stores each as its difference from another.
"""

import contextlib
import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from luff import system
from luff.errors import StoreError
from luff.snapshots import git

LARGE_BYTES = 32 * 1024
UNPACKED_BYTES = 8_000_000  # how much the large ones may take on disk before they are packed


def blob_id(content: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def loose_path(objects: Path, id: str) -> Path:
    return objects / id[:2] / id[2:]


class Objects:
    def __init__(self, folder: Path) -> None:
        self.folder, self._objects = folder, folder / "objects"
        self.restore_lock = folder / "restore.lock"  # held while files are put back, or scanned
        self.pack_lock = folder / "pack.lock"  # held while objects are packed, or copied elsewhere

    def put(self, content: bytes) -> str:
        id = blob_id(content)
        if not loose_path(self._objects, id).exists():
            with self._adding(id) as temporary:
                system.write_private(temporary, zlib.compress(b"blob %d\0" % len(content) + content, level=1))
        return id

    def take_from(self, objects: Path, id: str) -> None:
        if not loose_path(self._objects, id).exists():
            with self._adding(id) as temporary:
                system.write_private(temporary, loose_path(objects, id).read_bytes())

    def get(self, id: str) -> bytes:
        content: bytes | None
        try:
            content = zlib.decompress(loose_path(self._objects, id).read_bytes()).partition(b"\0")[2]
        except FileNotFoundError:
            content = self._packed(id)
        except (OSError, zlib.error):
            content = None
        if content is None or blob_id(content) != id:
            raise StoreError("The copy of what it held is missing or damaged.")
        return content

    def is_worth_packing(self, id: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(id) and loose_path(self._objects, id).stat().st_size >= LARGE_BYTES
        return False

    def pack(self) -> None:
        """Put all the large objects in one pack, if enough has gathered and nobody is copying them."""
        packs = list(self._objects.glob("pack/pack-*"))
        unpacked = sum(size for path in self._objects.glob("??/*") if (size := path.stat().st_size) >= LARGE_BYTES)
        # The pack is written anew each time, so the more it holds, the more has to gather.
        is_due = unpacked > max(UNPACKED_BYTES, sum(path.stat().st_size for path in packs) / 2)
        if not (is_due and git.program() and (lock := system.Lock.take(self.pack_lock))):
            return
        try:
            with self._git() as packer:
                listed = packer.run("cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objectsize)")
                sizes = (line.split() for line in listed.decode().splitlines())
                ids = [id for id, size in sizes if int(size) >= LARGE_BYTES]
                base = system.private_folder(self._objects / "pack") / "pack"
                name = packer.run("pack-objects", "-q", str(base), given="".join(f"{id}\n" for id in ids).encode())
            for path in (*packs, *(loose_path(self._objects, id) for id in ids)):
                if name.decode().strip() not in path.name and path.exists():
                    path.chmod(0o600)  # Git makes a pack read-only, and Windows then refuses to delete it.
                    path.unlink()
        finally:
            lock.release()

    def _packed(self, id: str) -> bytes | None:
        if not (self._objects / "pack").is_dir():
            return None
        with self._git() as reader:
            return reader.run("cat-file", "blob", id, codes=(0, 128))

    @contextlib.contextmanager
    def _git(self) -> Iterator[git.Git]:
        """The folder may have come in a stranger's export, so git takes only its objects from there."""
        with tempfile.TemporaryDirectory() as name:
            folder = git.make_git_folder(Path(name))
            yield git.Git.isolated(folder, folder, {"GIT_OBJECT_DIRECTORY": self._objects}, {"pack.threads": 1})

    @contextlib.contextmanager
    def _adding(self, id: str) -> Iterator[Path]:
        path = loose_path(self._objects, id)
        system.private_folder(path.parent)
        temporary = self._objects / f"{os.urandom(6).hex()}.tmp"
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
