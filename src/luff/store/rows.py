"""What a write adds to the tables, which both stores have alike."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from luff.core.events import Event, MessageEvent, TurnStarted
from luff.core.receipts import Receipt, advance
from luff.core.summary import Summary
from luff.errors import ConflictError, NotFoundError

decode_summary = msgspec.json.Decoder(Summary).decode
decode_receipt = msgspec.json.Decoder(Receipt).decode


class Rows(Struct, frozen=True):
    summary: str
    events: list[tuple[int, str]]
    messages: list[tuple[str, int, str, str]]  # id, seq, status and receipt
    turns: list[tuple[str | None, int]]


def project(
    summary: Summary, events: Sequence[Event], stored: Callable[[str], Receipt | None], now: float | None
) -> Rows:
    """It stamps `events`, unless there is no `now`, and moves `summary` on."""
    receipts: dict[str, tuple[int, Receipt]] = {}
    for event in events:
        if now is None:
            summary.apply(event)
        else:
            summary.stamp(event, now)
        if isinstance(event, MessageEvent):
            seq, earlier = receipts.get(event.id) or (event.seq, stored(event.id))
            if receipt := advance(earlier, event):
                receipts[event.id] = seq, receipt
    return Rows(
        msgspec.json.encode(summary).decode(),
        [(event.seq, event.to_json()) for event in events],
        [(id, seq, it.status, msgspec.json.encode(it).decode()) for id, (seq, it) in receipts.items()],
        [(event.turn, event.seq) for event in events if isinstance(event, TurnStarted)],
    )


def project_text(stored_summary: str, deltas: Sequence[Event], now: float) -> tuple[str, list[tuple[str, int, str]]]:
    """As `project`, for events that change no receipt and start no turn: the summary, and whole rows of `events`."""
    summary = decode_summary(stored_summary)
    for event in deltas:
        summary.stamp(event, now)
    return msgspec.json.encode(summary).decode(), [(summary.id, event.seq, event.to_json()) for event in deltas]


def folder_in(files: Path, session: str) -> Path:
    # Ids differ in case, and hold colons; file names cannot always.
    return files / hashlib.sha256(session.encode()).hexdigest()[:16]


def remove_files(folder: Path) -> None:
    from luff.snapshots.cache import forget_session

    forget_session(folder)


def no_session(id: str) -> NotFoundError:
    return NotFoundError(f"There is no session {id!r}. `luff sessions --all` lists them.")


def replaced(id: str) -> ConflictError:
    return ConflictError(f"Session {id} has passed to another runner.")


def in_use(id: str) -> ConflictError:
    return ConflictError(f"Session {id} is running. Cancel it, or quit the terminal that it is in.")
