"""The stored sessions of one project, wherever in it each was started."""

from pathlib import Path

from luff.core.conversation import storable
from luff.core.summary import Summary
from luff.settings.project import project_of
from luff.store import Store


async def workspaces(store: Store, folder: Path) -> list[str]:
    """Those that belong to the same project as `folder`. A repository inside another is a project of its own."""
    project = project_of(folder.resolve())
    top = Path(storable(str(project)))
    inside = (name for name in await store.workspaces() if Path(name).is_relative_to(top))
    return [name for name in inside if Path(name) == top or project_of(Path(name)) == project]


async def summaries(store: Store, folder: Path, limit: int | None = None) -> list[Summary]:
    """The most recently active first."""
    found = [summary for name in await workspaces(store, folder) for summary in await store.summaries(name, limit)]
    return sorted(found, key=lambda summary: summary.updated, reverse=True)[:limit]
