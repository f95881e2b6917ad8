"""An agent's messages: those that wait for it, and those that it has been given."""

import itertools

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.conversation import Image
from luff.core.events import Event, Origin, When


class Message(Struct, kw_only=True):
    id: str
    text: str
    when: When
    origin: Origin
    written: int  # the seq at which its text was last written
    as_of: int  # the seq of the last event that its writer had seen when they began that text
    since: float  # the time at which it got its timing
    in_turn: bool  # It was sent while a turn was running.
    images: tuple[Image, ...] = ()
    terms: ev.Terms | None = None
    pin: bool = False
    to: str | None = None
    goal: ev.Goal | None = None
    copies: tuple[str, ...] = ()  # the subagents that have it too
    heeded: bool = False  # The subagent that it is addressed to has seen it.
    place: int | None = None  # in the history, once it is there

    @classmethod
    def of(cls, event: ev.MessageAccepted) -> "Message":
        return cls(
            id=event.id,
            text=event.text,
            when=event.when,
            origin=event.origin,
            written=event.seq,
            as_of=_as_of(event),
            since=event.time,
            in_turn=event.turn is not None,
            images=event.images,
            terms=event.terms,
            pin=event.pin,
            to=event.to,
            goal=event.goal,
        )

    def follows(self, seq: int) -> bool:
        """Whether its writer could have seen that event, and so may be answering it."""
        return self.as_of >= seq

    @property
    def is_relayed(self) -> bool:
        """It is a subagent's, and the main agent is only told of it."""
        return self.to in self.copies

    @property
    def is_the_users(self) -> bool:
        """The user wrote it, for this very agent."""
        return self.origin == "user" and not self.is_relayed

    @property
    def joins_next_step(self) -> bool:
        """A relayed one stays until its subagent has seen it, so that it can still become the main agent's own."""
        return self.when != "later" and (self.heeded or not self.is_relayed)

    @property
    def interrupts(self) -> bool:
        """It is a steer that holds changes until the model has seen it."""
        return self.is_the_users and self.when in ("now", "next")


class Inbox(Struct):
    waiting: dict[str, Message] = field(default_factory=dict)
    unseen: list[Message] = field(default_factory=list)  # delivered, but no model has begun to answer them
    unacknowledged: dict[str, Message] = field(default_factory=dict)  # steers of this turn
    said: list[Message] = field(default_factory=list)  # the user's delivered messages, without their images
    task: str = ""  # the prompt of the turn that is running, or was left unfinished
    task_at: int | None = None  # its place in the history
    owes_user: bool = False  # A user's message is in the history, and no whole reply to it is.
    is_amid_task: bool = False  # It has been rewound to a step, so the next message corrects the task.
    _images: tuple[Image, ...] = ()  # of the messages that are delivered, and not yet in the history

    @property
    def steers(self) -> list[Message]:
        return [message for message in self.waiting.values() if message.interrupts]

    @property
    def arrivals(self) -> list[Message]:
        """The messages that the next request is to carry."""
        return [message for message in self.waiting.values() if message.joins_next_step]

    @property
    def said_to_it(self) -> list[Message]:
        """The user's messages, without those that were for a subagent."""
        return [message for message in self.said if message.is_the_users]

    def makes_a_steer(self, event: Event) -> bool:
        """Whether this event, which is yet to be applied, sends a steer or turns a follow-up into one."""
        if not isinstance(event, (ev.MessageAccepted, ev.MessageEdited)):
            return False
        was_no_steer = isinstance(event, ev.MessageAccepted) or self.waiting[event.id].when == "later"
        return was_no_steer and event.turn is not None and event.origin == "user" and event.when != "later"

    def apply(self, event: Event, *, is_subagent: bool, turn_is_opening: bool) -> None:
        is_new_steer = not isinstance(event, ev.Routine) and self.makes_a_steer(event)
        match event:
            case ev.StepStarted():
                self.is_amid_task = False
            case ev.ReplyFinished() if event.finish != "cut":
                self.owes_user = False
            case ev.Routine():
                pass
            case ev.MessageAccepted():
                self.waiting[event.id] = Message.of(event)
            case ev.MessageEdited(when="later") if is_subagent:  # A subagent has no later turn.
                del self.waiting[event.id]
            case ev.MessageEdited():
                _edit(self.waiting[event.id], event)
            case ev.MessageWithdrawn():
                del self.waiting[event.id]
                self.unacknowledged.pop(event.id, None)
            case ev.MessageAcknowledged():
                self.unacknowledged.pop(event.id, None)
            case ev.MessageDelivered():
                self._deliver(self.waiting.pop(event.id), turn_is_opening)
            case ev.MessageSeen():
                self.unseen = [message for message in self.unseen if message.id != event.id]
            case ev.TurnStarted():
                self.unacknowledged = {}
        if is_new_steer and isinstance(event, ev.MessageEvent):
            self.unacknowledged[event.id] = self.waiting[event.id]

    def take_images(self) -> tuple[Image, ...]:
        images, self._images = self._images, ()
        return images

    def note_place(self, place: int) -> None:
        """The messages that were delivered last are now in the history, at this entry."""
        for message in itertools.takewhile(lambda message: message.place is None, reversed(self.said)):
            message.place = place

    def _deliver(self, message: Message, turn_is_opening: bool) -> None:
        self.unseen.append(message)
        self._images += message.images
        if message.origin == "user":
            self.said.append(replace(message, images=()))
        if message.is_the_users:
            self.owes_user = True
            # A steer that an earlier turn left behind amends that turn's task, and does not replace it.
            is_a_prompt = message.when == "later" or not message.in_turn or not self.task
            if turn_is_opening and is_a_prompt and not (self.is_amid_task and self.task):
                self.task, self.task_at = message.text, None


def _as_of(event: ev.MessageAccepted | ev.MessageEdited) -> int:
    return event.seq - 1 if event.as_of is None else event.as_of


def _edit(message: Message, event: ev.MessageEdited) -> None:
    if event.text != message.text:
        message.text, message.written = event.text, event.seq
        message.as_of = _as_of(event)
    if event.images is not None:
        message.images = event.images
    if event.when != message.when:
        message.when, message.since = event.when, event.time
        if event.when == "later":
            message.copies = ()
