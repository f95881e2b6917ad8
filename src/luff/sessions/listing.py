"""A page of the list of sessions, as every face has it."""

from pathlib import Path

from msgspec.structs import replace

from luff.core.summary import Summary
from luff.errors import UsageError
from luff.presentation.status import Listed, activity_of, status_of
from luff.sessions import projects
from luff.store import Store
from luff.store.search import Search, words_of


async def page(
    store: Store, folder: Path | None, text: str = "", *, limit: int | None = None, offset: int = 0, urgent_first: bool
) -> list[Listed]:
    """Of the project that `folder` is in, or with None of all. The most recently active come first.

    With `urgent_first`, before them come those that need the user, and then those at work. These stand in the order
    in which they were begun, so that they do not swap places with every event.
    """
    if offset < 0 or (limit is not None and limit < 1):
        raise UsageError("A page's limit is at least 1, and its offset at least 0.")
    search = Search(words=words_of(text), workspaces=await projects.workspaces(store, folder) if folder else None)
    orphans = await store.orphans()

    def listed(summary: Summary) -> Listed:
        return Listed(summary, status_of(summary, orphaned=summary.id in orphans), activity_of(summary))

    busy = [*map(listed, await store.find(replace(search, busy=True)))] if urgent_first else []
    first = sorted(busy, key=lambda each: (not each.needs_user, -each.summary.created))[offset:][:limit]
    if len(first) == limit:
        return first
    rest = replace(
        search,
        busy=False if urgent_first else None,
        limit=limit and limit - len(first),
        offset=max(offset - len(busy), 0),
    )
    taken = {each.summary.id for each in busy}  # One may have ended between the two queries.
    return [*first, *(listed(summary) for summary in await store.find(rest) if summary.id not in taken)]
