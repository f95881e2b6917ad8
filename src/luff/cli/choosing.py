"""Which session a command means."""

from pathlib import Path

from luff.cli.output import say
from luff.core.conversation import storable
from luff.core.inbox import checked_id
from luff.core.summary import Summary
from luff.errors import NotFoundError, UsageError
from luff.sessions import projects
from luff.sessions.mailbox import Mailbox
from luff.settings.home import current_folder
from luff.settings.project import project_of
from luff.store import Store


async def choose_session(store: Store, id: str | None) -> Mailbox:
    """The named session; or else the one of this project that is running, or its latest. The choice is said aloud."""
    if id is not None:
        mailbox = Mailbox(store, checked_id(id, "session"))
        await mailbox.summary()
        return mailbox
    here = current_folder()
    candidates = await _candidates(store, here)
    if not candidates:
        raise NotFoundError(
            f"There is no session in {project_of(here)}. `luff sessions --all` lists them; name one with --session."
        )
    if len(candidates) > 1:
        listed = "".join(f"\n  {summary.id}  {summary.title}" for summary in candidates)
        raise UsageError(f"{len(candidates)} sessions of this project could be meant. Name one with --session:{listed}")
    (chosen,) = candidates
    say(f"Session {chosen.id}: {chosen.title}" if chosen.title else f"Session {chosen.id}.")
    return Mailbox(store, chosen.id)


async def _candidates(store: Store, here: Path) -> list[Summary]:
    """A terminal that merely stands open has no better claim than a session that was used after it."""
    workspaces = await projects.workspaces(store, here)
    active = [summary for name in workspaces for summary in await store.active(name)]
    running = [summary for summary in active if await is_running(store, summary)]
    if any(summary.busy for summary in running):
        return running
    latest = await projects.summaries(store, here, 1)
    return list({summary.id: summary for summary in (*running, *latest)}.values())


async def is_running(store: Store, summary: Summary) -> bool:
    presence = await store.presence(summary.id)
    return presence == "running" or (presence == "queued" and summary.busy)


def folder_name(folder: Path) -> str:
    return storable(str(folder.resolve()))
