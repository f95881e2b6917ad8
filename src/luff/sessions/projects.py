"""The stored sessions of one project, wherever in it each was started."""

from pathlib import Path

from luff.core.conversation import storable
from luff.core.summary import Summary
from luff.settings.checkouts import main_project, worktrees_folder
from luff.settings.project import project_of
from luff.store import Store
from luff.store.search import Search


async def workspaces(store: Store, folder: Path) -> list[str]:
    """Those that belong to the same project as `folder`, or to one of its worktrees.

    A repository inside another is a project of its own.
    """
    project = main_project(project_of(folder.resolve()))
    top = Path(storable(str(project)))
    beside = worktrees_folder(top)

    def belongs(path: Path) -> bool:
        if path.is_relative_to(beside):
            return not path.exists() or main_project(project_of(path)) == project
        return path == top or (path.is_relative_to(top) and project_of(path) == project)

    return [name for name in await store.workspaces() if belongs(Path(name))]


async def at_work_in(store: Store, folder: Path) -> list[Summary]:
    """The sessions that some process is running a turn of, in the very files of `folder`'s project."""
    project = project_of(folder)
    busy = [it for it in await store.find(Search(busy=True)) if project_of(Path(it.workspace)) == project]
    return [summary for summary in busy if await store.presence(summary.id) == "running"]


async def summaries(store: Store, folder: Path, limit: int | None = None) -> list[Summary]:
    """The most recently active first."""
    return await store.find(Search(workspaces=await workspaces(store, folder), limit=limit))
