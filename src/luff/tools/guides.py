"""The user's instructions for agents: their own, the project's, those of subfolders, and the files that they import."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core.conversation import storable
from luff.decoding import decode
from luff.disk import read_regular
from luff.settings.home import luff_home
from luff.settings.project import GUIDES, lineage
from luff.tools.workspace import Workspace

MAX_CHARACTERS = 64_000  # of one file
MAX_BYTES = 1_000_000
MAX_IMPORTS, MAX_DEPTH = 30, 5  # from one guide

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`|<!--.*?(?:-->|\Z)", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"""(?<![^\s(\[*_"'])@((?:\\ |[^\s)\]*"#])+)""")
# What is in these is a stranger's, and so are its instructions.
_DEPENDENCIES = {"node_modules", "site-packages", "dist-packages", "vendor", "third_party", ".venv", ".git"}


class Guides(Struct):
    texts: dict[str, str] = field(default_factory=dict)  # by path, the one with the last word last
    notices: list[str] = field(default_factory=list)  # on what is left out


def at_start(workspace: Workspace, *, users: bool) -> Guides:
    """The user's own first, and then one for each folder from the top of the project down to the workspace."""
    guides = Guides()
    for folder in (Path.home() / ".agents", luff_home()) if users else ():
        if os.path.isfile(path := folder / GUIDES[0]):  # noqa: PTH113 - Path's can raise
            # The user keeps these wherever they like. Only the store, secrets and closed files stay out.
            own = replace(workspace, project=Path(path.anchor), skills=(path, *folder.glob("*.md")))
            _add(guides, path, own)
    for folder in (*workspace.added, *lineage(workspace.root, workspace.project)):
        _add_that_of(guides, folder, workspace)
    return guides


def on_the_way_to(paths: Iterable[Path], workspace: Workspace) -> Guides:
    """Those of the folders that hold these paths, other than the ones that `at_start` has."""
    tops, guides = (workspace.project, *workspace.added), Guides()
    folders: set[Path] = set()
    for path in paths:
        if top := next((top for top in tops if top in path.parents), None):
            below = path.relative_to(top).parts
            own = next((place for place, name in enumerate(below) if name in _DEPENDENCIES), len(below))
            folders.update(top.joinpath(*below[:depth]) for depth in range(1, own + 1))
    for folder in sorted(folders):
        if not workspace.root.is_relative_to(folder):
            _add_that_of(guides, folder, workspace)
    return guides


def _add_that_of(guides: Guides, folder: Path, workspace: Workspace) -> None:
    if path := next((folder / name for name in GUIDES if os.path.isfile(folder / name)), None):  # noqa: PTH113
        _add(guides, path, workspace)


def _add(guides: Guides, guide: Path, workspace: Workspace) -> None:
    """With its imports after it. A clone's link or import could lead to any of the user's files."""
    pending, seen = [(guide, 0)], set[str]()
    while pending:
        path, depth = pending.pop(0)
        if (real := os.path.realpath(path)) in seen or storable(str(path)) in guides.texts:
            continue
        if len(seen) > MAX_IMPORTS or depth > MAX_DEPTH:
            guides.notices.append(
                storable(f"Ignored {path}: a guide can import {MAX_IMPORTS} files, {MAX_DEPTH} deep.")
            )
            return
        seen.add(real)
        if text := _text_of(path, workspace, guides.notices):
            guides.texts[storable(str(path))] = text
            pending += ((each, depth + 1) for each in _imports(text, path, guides.notices))


def _text_of(path: Path, workspace: Workspace, notices: list[str]) -> str:
    access = workspace.access(path)
    try:
        decoded = decode(read_regular(path, MAX_BYTES)) if access.kind == "open" else None
    except OSError as error:
        notices.append(storable(f"Ignored {path}: {error.strerror}."))
        return ""
    if decoded is None or decoded.is_binary:
        notices.append(storable(f"Ignored {path}: {access.reason or 'it is not text'}."))
        return ""
    if len(decoded.text) > MAX_CHARACTERS:
        notices.append(storable(f"Only the first {MAX_CHARACTERS:,} characters of {path} are used."))
    return re.sub(r"\r\n?", "\n", decoded.text[:MAX_CHARACTERS]).strip()


def _imports(text: str, guide: Path, notices: list[str]) -> Iterable[Path]:
    """`@name` is only text if there is no such file, as with a person's or a package's name."""
    for written in _IMPORT.findall(_CODE.sub("", text)):
        name = written.replace("\\ ", " ").rstrip(".,;:!?_'")
        path = Path(os.path.normpath(guide.parent / os.path.expanduser(name)))  # noqa: PTH111 - Path's can raise
        if os.path.isfile(path):  # noqa: PTH113
            yield path
        elif name.lower().endswith(".md"):
            notices.append(storable(f"{guide} imports {name}, which is not there."))
