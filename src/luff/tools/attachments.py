"""`@path`: a file's text goes after the message, fenced, and an image goes with it."""

from collections.abc import Container, Iterable
from pathlib import Path

from luff.core import attached
from luff.core.conversation import Image
from luff.core.mentions import bare, mentions
from luff.decoding import decode
from luff.errors import UsageError
from luff.images import load_images
from luff.tools import walk
from luff.tools.workspace import Workspace

MAX_FILE_BYTES = 256 * 1024


def named_paths(typed: str, root: Path, pasted: Container[str]) -> list[str]:
    """Those that the user typed after an @, and that exist."""
    own = (mention for mention in mentions(typed) if mention not in pasted)
    return list(dict.fromkeys(filter(None, (_existing(mention, root) for mention in own))))


def attach(
    typed: str, workspace: Workspace, pasted: Container[str], extra: Iterable[tuple[str, str]] = ()
) -> tuple[str, tuple[Image, ...]]:
    """A mention of something that does not exist, such as `@property`, is only text.

    To type a path is to approve reading it, so only a closed file is refused.
    """
    texts, images = list(extra), list[Path]()
    for name in named_paths(typed, workspace.root, pasted):
        path = workspace.root / Path(name).expanduser()
        if (access := workspace.access(name)).kind == "closed":
            raise UsageError(f"Cannot attach {name}: {access.reason}.")
        try:
            content = _read(path, name, workspace.project)
        except OSError as error:
            raise UsageError(f"Cannot attach {name}: {error.strerror}.") from None
        if content is None:
            images.append(path)
        else:
            texts.append((name, content))
    return attached.joined(typed, texts), load_images(images)


def _existing(mention: str, root: Path) -> str | None:
    for candidate in (mention, bare(mention)):
        try:
            if candidate and (root / Path(candidate).expanduser()).exists():
                return candidate
        except (OSError, RuntimeError, ValueError):  # It is too long for a path, or names no user's home.
            return None
    return None


def _read(path: Path, name: str, project: Path) -> str | None:
    """None for an image."""
    if path.is_dir():
        entries = [each for each, ignored in walk.entries(path, project) if not ignored][:500]
        return "\n".join(f"{each.name}/" if each.is_dir() else each.name for each in entries)
    if not path.is_file():
        raise UsageError(f"Cannot attach {name}: it is not a regular file.")
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if Image.of(data):
        return None
    if (decoded := decode(data)).is_binary or len(data) > MAX_FILE_BYTES:
        what = "not text" if decoded.is_binary else "over 256 KiB"
        raise UsageError(f"Cannot attach {name}: it is {what}. Without the @, the model can look into it by itself.")
    return decoded.text.replace("\r\n", "\n").removesuffix("\n")
