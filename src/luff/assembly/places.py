"""Where a session's project is, and what in it is Luff's own."""

from pathlib import Path

from luff.settings.home import luff_home, mcp_logins
from luff.settings.project import project_of
from luff.snapshots.versions import Tree
from luff.store import Store


def tree_of(root: Path, store: Store, *, published: bool) -> Tree:
    """A published agent's folder is its whole project, even if the store lies in some repository."""
    own = (path.resolve() for path in (luff_home(), mcp_logins(), *store.paths()))
    private = tuple(path for path in own if not root.is_relative_to(path))
    return Tree(root, root if published else project_of(root), private)
