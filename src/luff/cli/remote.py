"""The commands that act on a session from outside it. They need the store, and neither a model nor a key."""

import datetime
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import msgspec

from luff import suspension
from luff.caller import inside_agent, only_for_the_user
from luff.cli import stdin
from luff.cli.choosing import choose_session
from luff.cli.exits import COMPLETED
from luff.cli.output import confirm, json_line, say, table, write, write_json
from luff.cli.transcript import Transcript
from luff.core.events import Origin, When
from luff.core.inbox import OutgoingMessage
from luff.core.mentions import may_expand
from luff.core.summary import Summary
from luff.display import dollars
from luff.images import load_images
from luff.presentation.status import status_of
from luff.sessions import listing
from luff.settings import files
from luff.settings.home import current_folder, store_location
from luff.store import Store, open_store


def run(command: Callable[..., Coroutine[Any, Any, int | None]], other_store: str | None = None, **flags: Any) -> int:
    async def with_store() -> int:
        store = await open_store(
            store_location(other_store, Path()) if other_store else store_location(files.load_own().store)
        )
        try:
            return await command(store, **flags) or COMPLETED
        finally:
            store.close()

    return suspension.run(with_store())


async def steer(
    store: Store,
    session: str | None,
    text: str,
    when: When | None,
    id: str | None,
    expect_turn: str | None,
    images: tuple[str, ...],
    pin: bool,
    to: str | None,
    as_of: int | None,
) -> None:
    text = stdin.Piped().to_the_end(say) if text == "-" else text
    mailbox = await choose_session(store, session)
    origin: Origin = "agent" if inside_agent() else "user"
    if may_expand(text) and origin == "user":
        text = await _expanded(store, mailbox.id, text)
    id, _ = await mailbox.accept(
        OutgoingMessage(
            text=text,
            when=when,
            id=id,
            expect_turn=expect_turn,
            images=load_images(images),
            pin=pin,
            to=to,
            origin=origin,
            as_of=as_of,
        )
    )
    receipt = await mailbox.receipt(id)
    write_json(receipt)
    if receipt.status == "waiting" and not await store.presence(mailbox.id):
        say(f"The message is stored, and waits for {receipt.waiting_for}.")


async def _expanded(store: Store, id: str, text: str) -> str:
    from luff.agent import Agent
    from luff.cli.flags import Flags

    async with Agent.of(Flags().options(say, confirm, None), store) as agent:
        return await (await agent.session(id)).expanded(text)


async def cancel(store: Store, session: str | None, turn: str | None, agent: str | None) -> None:
    mailbox = await choose_session(store, session)
    whom = f"agent {agent}" if agent else f"session {mailbox.id}"
    if await mailbox.cancel(turn, agent):
        say(f"Asked {whom} to stop.")
    else:
        say(f"Nothing to cancel: {f'turn {turn} is not running' if turn else f'{whom} is idle'}.")


async def answer(store: Store, session: str | None, question: str, choice: str, reason: str | None) -> None:
    only_for_the_user("answers questions")
    await (await choose_session(store, session)).answer(question, choice, reason)


async def watch(store: Store, session: str | None, output_format: str, after: int, follow: bool) -> None:
    mailbox, transcript = await choose_session(store, session), Transcript(sys.stdout, answers=True)
    async for event in mailbox.events(after, until_idle=not follow):
        if write(sys.stdout, transcript.render(event) if output_format == "text" else json_line(event.to_json())):
            return
    if await _status(store, await mailbox.summary()) == "interrupted":
        say(f"The process that ran this session has stopped. Continue with: luff -p -r {mailbox.id}")


async def rename(store: Store, session: str | None, title: tuple[str, ...]) -> None:
    await (await choose_session(store, session)).rename(" ".join(title))


async def sessions(
    store: Store, everywhere: bool, output_format: str, search: str, limit: int | None, offset: int
) -> None:
    folder = None if everywhere else current_folder()
    found = await listing.page(store, folder, search, limit=limit, offset=offset, urgent_first=False)
    rows = [
        {
            "id": summary.id,
            "status": status,
            "activity": activity,
            "cost": summary.usage.cost,
            "created": summary.created,
            "turn": summary.turn,
            "waiting": summary.waiting,
            "updated": summary.updated,
            "model": summary.model_name,
            "workspace": summary.workspace,
            "worktree": summary.worktree,
            "title": summary.title,
        }
        for summary, status, activity in map(msgspec.structs.astuple, found)
    ]
    if output_format == "json":
        write_json(rows)
    elif rows:
        where = ["workspace"] if everywhere else []
        write(sys.stdout, _table(rows, ["id", "status", "waiting", "updated", "cost", *where, "title"]))
    elif search or offset:
        say("No session matches.")
    else:
        say("There are no sessions." if everywhere else "This project has no sessions. --all lists every project's.")


def _table(rows: list[dict[str, Any]], columns: list[str]) -> str:
    def for_people(row: dict[str, Any]) -> dict[str, Any]:
        updated = f"{datetime.datetime.fromtimestamp(row['updated']):%Y-%m-%d %H:%M}"
        return row | {"updated": updated, "cost": dollars(row["cost"]) if row["cost"] else "-"}

    shown = map(for_people, rows)
    return table([[name.upper() for name in columns], *([str(row[name]) for name in columns] for row in shown)])


async def _status(store: Store, summary: Summary) -> str:
    return status_of(summary, orphaned=summary.turn is not None and not await store.presence(summary.id))
