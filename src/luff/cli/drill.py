"""`luff route drill`: an outage, rehearsed against the user's own settings."""

import sys
import time
from collections.abc import Iterator

from luff.cli.exits import code_for_reason
from luff.cli.models import Folder
from luff.cli.output import write
from luff.core import events as ev
from luff.core.chain import FailureKind, OnFailure
from luff.core.state.agent import AgentState
from luff.display import duration, harmless
from luff.errors import ModelUnavailableError, UsageError
from luff.routing.drill import rehearse
from luff.routing.fallback import Situation
from luff.routing.health import Health
from luff.selection.health_store import HealthStore
from luff.settings.schema import suggest
from luff.store import Store


async def run(
    store: Store, down: tuple[str, ...], kind: FailureKind, model: str | None, on_failure: OnFailure | None
) -> None:
    folder, health, now = Folder(), await HealthStore(store).read(), time.time()
    chain, mode = folder.chain(model), on_failure or folder.settings.routing.on_failure
    if all(problems := [folder.directory.facts(name).problem for name in chain.models]):
        raise ModelUnavailableError(f"No model of the chain can be asked. {chain.models[0]} {problems[0]}.")
    failing = [name for each in down or chain.models[:1] for name in _meant(each, chain.models)]

    def story(can_ask: bool) -> str:
        def situation(agent: AgentState, health: Health, now: float) -> Situation:
            return Situation(
                agent,
                health,
                folder.directory,
                mode,
                can_ask=can_ask,
                can_save=True,
                now=now,
                jitter=1.0,
                question_id="drill",
            )

        events = rehearse(chain, failing, kind, health, situation, now)
        return "".join(f"  {line}\n" for event in events for text in _told(event) for line in text.splitlines())

    attended, unattended = story(can_ask=True), story(can_ask=False)
    text = f"Chain: {' → '.join(chain.models)}\nFailing ({kind}): {', '.join(failing)}\n\n"
    if attended == unattended:
        text += attended
    else:
        text += f"With someone to ask:\n{attended}\nWith nobody to ask, as in `luff -p`:\n{unattended}"
    write(sys.stdout, harmless(text))


def _meant(name: str, models: list[str]) -> list[str]:
    if meant := [model for model in models if name in (model, model.partition(":")[0])]:
        return meant
    raise UsageError(f"{name!r} is not in the chain. {suggest(name, models)}")


def _told(event: ev.Event) -> Iterator[str]:
    match event:
        case ev.ModelRouted():
            yield f"The turn starts on {event.model}: {event.reason}."
        case ev.ModelFailed():
            yield f"{event.model} fails."
        case ev.ModelWaiting():
            again = ", and goes on trying until it works" if event.parked else ""
            yield f"Luff waits {duration(event.until - event.time)}{again}."
        case ev.ModelSwitched():
            yield f"Luff switches to {event.model}, and says so."
        case ev.QuestionAsked():
            yield "Luff asks:\n" + "".join(f"  {line}\n" for line in event.in_full.splitlines())
        case ev.StepStarted():
            yield f"{event.model} answers, and the task goes on."
        case ev.TurnEnded():
            lines = "".join(f"  {line}\n" for line in (event.error or "").splitlines())
            yield f"The turn fails, with exit code {code_for_reason(event.reason)}:\n{lines}"
