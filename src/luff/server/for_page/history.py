"""Reading a journal backwards, so that a long session opens as fast as a short one."""

from luff.core import events as ev
from luff.store import Store

OPENING_STEPS = 20
BATCH = 200


async def before(store: Store, session: str, seq: int, steps: int, reaching: int | None = None) -> list[ev.Event]:
    """The events that precede `seq`, back to the start of a step: that many steps, and at least to `reaching`."""
    found: list[ev.Event] = []
    end = seq - 1
    while end > 0:
        start = max(end - BATCH, 0)
        for event in reversed(await store.read(session, start, end - start)):
            found.append(event)
            if isinstance(event, ev.StepStarted) and event.agent is None:
                steps -= 1
                is_far_enough = steps <= 0 and (reaching is None or event.seq <= reaching)
                if is_far_enough and event.step > 1:  # A first step is not shown without its prompt.
                    return found[::-1]
            elif isinstance(event, ev.TurnEnded) and steps <= 0 and (reaching is None or event.seq <= reaching):
                return found[::-1]
        end = start
    return found[::-1]
