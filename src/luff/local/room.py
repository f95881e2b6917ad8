"""Whether this machine has the memory and the disk for a model."""

import contextlib
import shutil
from pathlib import Path

GB = 1e9
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_gb() -> float:
    """All of it, and not what is free just now, so that one machine always gets the same model."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No limit is written as "max".
            limits.append(int(path.read_text("ascii")))
    return float(min(limits)) / GB


def free_disk_gb(folder: Path) -> float:
    """The folder need not exist yet."""
    for each in (folder, *folder.parents):
        with contextlib.suppress(OSError):
            return shutil.disk_usage(each).free / GB
    return 0.0
