"""A session's whole journal, folded, for those who look back at it or take part of it back."""

from pathlib import Path

from msgspec.structs import replace

from luff.assembly.places import tree_of
from luff.core import timeline
from luff.core.events import PUBLISHED
from luff.core.features.undo import Point
from luff.core.ledger import Ledger
from luff.core.state.session import SessionState
from luff.sessions.mailbox import Mailbox
from luff.snapshots.objects import Objects
from luff.snapshots.versions import Tree


class Past:
    """It needs only the store and the project's files, so any process can have one."""

    def __init__(self, mailbox: Mailbox, tree: Tree) -> None:
        self.mailbox, self.tree = mailbox, tree
        self.objects = objects_of(mailbox)
        self.state, self.ledger = SessionState(mailbox.id), Ledger(())

    @classmethod
    async def of(cls, mailbox: Mailbox) -> "Past":
        """It has read nothing yet."""
        summary = await mailbox.summary()
        root, published = Path(summary.workspace), summary.owner == PUBLISHED
        return cls(mailbox, tree_of(root, mailbox.store, published=published))

    async def read(self) -> "Past":
        """Catch up with the journal."""
        async for events in self.mailbox.stored(self.state.summary.seq):
            for event in events:
                self.state.apply(event)
        self.ledger = Ledger(self.state.events)
        self.tree = replace(self.tree, folder_modes=self.ledger.folder_modes)
        return self

    def ledger_at(self, seq: int) -> Ledger:
        return Ledger(event for event in self.state.events if event.seq <= seq)

    def points(self) -> list[Point]:
        return timeline.points(timeline.line_to(self.state.events, self.state.summary.seq), self.ledger)

    def point(self, turn: str | None, step: int | None) -> Point:
        return timeline.chosen(self.points(), turn, step)


def objects_of(mailbox: Mailbox) -> Objects:
    return Objects(mailbox.store.folder(mailbox.id) / "undo")
