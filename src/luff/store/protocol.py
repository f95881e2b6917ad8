"""What a store does. It has two ways to write, and in both a decision is only recorded against the state that it saw.

A runner uses `append`: these events, if the session's last event is still that one. If it loses the race, it reads
what is new and decides again. A sender uses `record`, which decides from the summary inside the transaction, and so
needs no history and never loses.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from luff.core.events import Event
from luff.core.receipts import Receipt
from luff.core.summary import Summary
from luff.core.waiting import Presence
from luff.store.search import Search
from luff.store.watch import Watch

Decide: TypeAlias = Callable[[Summary, Receipt | None], Sequence[Event]]


class Text(NamedTuple):
    """A runner's append of nothing but deltas."""

    session: str
    deltas: Sequence[Event]
    after: int
    epoch: int


class Store(Protocol):
    """Every method raises `StoreError` if the store fails. It has then made all of its change, or none."""

    probe_seconds: float  # how long a watcher lets a session stay silent before it checks on the runner
    secret_variables: Collection[str]  # those that would let a command into the store

    async def append(
        self, session: str, events: Sequence[Event], *, after: int, epoch: int | None = None, leave: bool = False
    ) -> bool:
        """Stamp and store `events`, unless the journal has grown past `after`. `after=0` creates the session.

        A runner gives its `epoch`, and gets `ConflictError` if it has been replaced. With `leave`, it gives up
        its claim in the same transaction.
        """

    async def append_text(self, texts: Sequence[Text]) -> set[str]:
        """As `append`, for many sessions in one commit. Returns those whose text was stored.

        Whatever stands in one session's way is no error here. Its runner learns of that by an `append` of its own.
        """

    async def record(self, session: str, decide: Decide, message: str | None = None) -> bool:
        """Append what `decide` makes of the session, and of that message's receipt. Returns whether that was anything.

        Other writers wait meanwhile, so a sender cannot lose race after race to a busy runner.
        """

    async def restore(self, events: Sequence[Event]) -> bool:
        """Store a whole session as it was stamped elsewhere, unless there is one with its id."""

    async def read(self, session: str, after: int, limit: int = 1000, epoch: int | None = None) -> list[Event]:
        """A runner gives its `epoch`, so that it never takes the calls that its successor starts for its own."""

    def watch(self, session: str) -> Watch:
        """For one who waits again and again, and closes it in the end."""

    async def wait(self, session: str, after: int, *, is_runner: bool = False) -> None:
        """Return when the journal has grown past `after`, whichever process wrote to it. It may return sooner.

        The session's runner need not be woken by its own `append_text`.
        """

    async def summary(self, session: str) -> Summary | None: ...

    async def find(self, search: Search) -> list[Summary]:
        """Most recently active first. Those of published agents are never listed."""

    async def active(self, workspace: str) -> list[Summary]:
        """Those that have work to do, or may have a runner."""

    async def activity(self, workspace: str | None = None) -> dict[str, float]:
        """When each session, published or not, was last written to."""

    async def workspaces(self) -> list[str]:
        """Those of all sessions but the published, whose own are among the store's `paths`."""

    async def orphans(self) -> dict[str, str]:
        """The sessions that have work to do and no `presence`, with their owners."""

    async def find_turn(self, turn: str) -> tuple[str, int] | None:
        """Its session, and the seq at which it started."""

    async def receipt(self, session: str, id: str) -> Receipt | None: ...

    async def waiting(self, session: str) -> list[Receipt]:
        """The waiting messages, in the order in which they were accepted."""

    async def delete(self, session: str) -> None:
        """Remove all of a session. Raises `ConflictError` if it has a runner."""

    async def claim(self, session: str) -> int | None:
        """Become the session's runner and get an epoch, or get None if it has a live one."""

    def abandon(self, session: str) -> None:
        """Give up a claim as a crash would. It neither waits nor fails, and others may learn of it a little later."""

    async def presence(self, session: str) -> Presence: ...

    async def queue_depths(self) -> dict[str, int]:
        """How many sessions wait for a worker, by queue."""

    async def shared(self, name: str) -> str | None:
        """A small document that belongs to no session, such as the models' health."""

    async def change_shared(self, name: str, change: Callable[[str | None], str]) -> None:
        """Replace a document with a function of it, atomically."""

    def folder(self, session: str) -> Path:
        """Where the session may keep files, such as output too long to show. It may not exist yet."""

    def paths(self) -> list[Path]:
        """The store's own files and folders, which tools must keep out of."""

    def close(self) -> None: ...


@runtime_checkable
class WorkerQueue(Protocol):
    """A store whose sessions can be left to workers."""

    async def summon(self, session: str, delay: float = 0) -> None:
        """Have a worker take up this session, if it has work."""
