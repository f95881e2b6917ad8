"""What has become of a message, as a fold of its events."""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.events import MAIN, Origin, When
from luff.core.waiting import Obstacle

Status = Literal["waiting", "delivered", "seen", "withdrawn"]


class Recipient(Struct, frozen=True):
    agent: str
    status: Status | Literal["missed"] = "waiting"
    step: int | None = None  # of that agent's
    effect: ev.Effect | None = None


class Receipt(Struct, frozen=True):
    """What has become of a message. `status` is its addressee's or, if it has several, that of the one most behind."""

    id: str
    session: str
    status: Status
    text: str
    when: When
    origin: Origin
    turn: str | None = None  # the turn and step at which it was delivered
    step: int | None = None
    waiting_for: str | None = None
    note: str | None = None
    acknowledgement: str | None = None
    pin: bool = False
    to: str | None = None
    recipients: tuple[Recipient, ...] = (Recipient(MAIN),)
    obstacle: Obstacle | None = None  # what `waiting_for` says, for a program
    effect: ev.Effect | None = None  # of a steer that a model has answered, in all agents together

    @property
    def holders(self) -> list[str]:
        """The agents in whose history it stands."""
        return [each.agent for each in self.recipients if each.status in ("delivered", "seen")]

    @property
    def awaited(self) -> list[str]:
        """The agents that have yet to get it."""
        return [each.agent for each in _counted(self.to, list(self.recipients)) if each.status == "waiting"]


def advance(receipt: Receipt | None, event: ev.MessageEvent) -> Receipt | None:
    """The report of a subagent's own job has no receipt, since nobody else may touch it."""
    if isinstance(event, ev.MessageAccepted) and event.agent is None:
        return Receipt(
            id=event.id,
            session=event.session,
            status="waiting",
            text=event.text,
            when=event.when,
            origin=event.origin,
            note=event.note,
            pin=event.pin,
            to=event.to,
        )
    if receipt is None:
        return None
    match event:
        case ev.MessageEdited():
            kept = receipt.recipients[:1] if event.when == "later" else receipt.recipients
            return replace(receipt, text=event.text, when=event.when, note=event.note, recipients=kept)
        case ev.MessageAcknowledged():
            return replace(receipt, acknowledgement=event.text)
        case ev.MessageWithdrawn():
            withdrawn = tuple(replace(each, status="withdrawn") for each in receipt.recipients)
            return replace(receipt, status="withdrawn", recipients=withdrawn)
        case ev.MessageDelivered():
            return _moved(replace(receipt, turn=event.turn), event.agent, status="delivered", step=event.step)
        case ev.MessageSeen():
            return _moved(receipt, event.agent, status="seen")
        case ev.MessageAnswered():
            return _with_effects(_moved(receipt, event.agent, effect=event.effect))
        case ev.MessageMissed():
            return _moved(receipt, event.agent, status="missed")
    return _moved(receipt, event.agent, status="waiting")


def _moved(receipt: Receipt, agent: str | None, **changes: object) -> Receipt:
    name, recipients = agent or MAIN, {each.agent: each for each in receipt.recipients}
    recipients[name] = replace(recipients.get(name, Recipient(name)), **changes)
    counted = _counted(receipt.to, list(recipients.values()))
    status = min((each.status for each in counted), key=get_args(Status).index)
    return replace(receipt, status=status, step=counted[0].step, recipients=tuple(recipients.values()))


def _with_effects(receipt: Receipt) -> Receipt:
    effects = [each.effect for each in receipt.recipients if each.effect]
    together = ev.Effect(
        dropped=tuple(call for effect in effects for call in effect.dropped),
        released=tuple(call for effect in effects for call in effect.released),
        stopped=tuple(call for effect in effects for call in effect.stopped),
        tasks=tuple(change for effect in effects for change in effect.tasks),
    )
    return replace(receipt, effect=together)


def _counted(to: str | None, recipients: list[Recipient]) -> list[Recipient]:
    """Those whose progress is the message's: its addressee or, if it has none that is still there, all."""
    reachable = [each for each in recipients if each.status != "missed"]
    return [each for each in reachable if each.agent == to] or reachable
