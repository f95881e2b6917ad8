"""Which model gets a turn, and what is done when it fails.

A failed request is retried on its model until that model's attempts are used up. Then there is a decision: switch,
wait or stop. The chain's policy or `onFailure` makes it, or else the user does, in a question. A request visits each
model once, so the chain's attempts are its whole budget.

Two failures are treated apart. A refusal ends the turn at once, since to try elsewhere would be to get around a policy.
A bad request may be a gateway's name for any fault, so it is not retried, but may go to one other model.
"""

from msgspec import Struct
from msgspec.structs import replace

from luff.core import events as ev
from luff.core.chain import TRANSIENT, FailureKind, OnFailure, Transition
from luff.core.features import compaction
from luff.core.moves import Record, Stop
from luff.core.state.agent import AgentState
from luff.display import duration
from luff.providers.target import PAID
from luff.routing.directory import Directory
from luff.routing.health import Health, Mark

TOTAL_BACKOFF_SECONDS = 9.5
LONGEST_SERVER_DELAY = 60.0
FIRST_PARKING_SECONDS = 30.0
LONGEST_PARKING_SECONDS = 600.0
UNREACHABLE_ATTEMPTS = 3
INCOMPLETE_ATTEMPTS = 3  # Each is paid for, unlike a request that is turned away.
OVERFLOWS = 3
SAVE = "save:"

_RETRIED: tuple[FailureKind, ...] = (*TRANSIENT, "capacity", "unknown", "incomplete")
_WAITING_HELPS: tuple[FailureKind, ...] = (*TRANSIENT, "capacity", "unknown", "quota")
_STICKY: tuple[FailureKind, ...] = (*TRANSIENT, "unknown")
_DROPPED = {"signature": "its earlier thinking", "image": "the images"}


class Decision(Struct, frozen=True):
    move: Record | Stop
    mark: tuple[str, Mark] | None = None  # for the shared health
    save: str | None = None  # a model to add to the chain in the user's settings


class Situation(Struct, frozen=True):
    agent: AgentState
    health: Health
    directory: Directory
    on_failure: OnFailure
    can_ask: bool
    can_save: bool
    now: float
    jitter: float  # from 0 to 1
    question_id: str  # for the question that it may ask

    def decide(self) -> Decision:
        route = self.agent.route
        if route.failure is None:
            return Decision(Record(self.begin()))
        if route.answered:
            return self._obey(route.failure, *route.answered)
        return self._respond(route.failure)

    def pass_over_barred(self) -> Decision | None:
        """A default that the key may not use leaves the chain. Nobody is asked, since nobody had chosen it."""
        route, chain = self.agent.route, self.agent.route.chain
        if not chain.auto or chain.written or route.pinned or route.answered or len(chain.links) < 2:
            return None
        marks = {model: self.health.mark_on(self.directory.address(model), self.now) for model in chain.models}
        new = self._mark(route.failure) if route.failure and route.failure.model in marks else None
        if route.failure and new and new[1].bars:
            marks = {route.failure.model: new[1]}
        elif route.failure or route.settled:
            return None
        for model, mark in marks.items():
            has_paid_offer = self.directory.facts(model).paid and self._mode == "ask"
            if mark and mark.bars and not has_paid_offer:
                in_use = route.upcoming if route.upcoming != model else chain.without(model).models[0]
                reason = f"this key may not use {model}: {mark.reason.rstrip('.')}"
                return Decision(Record([ev.ModelSwitched(in_use, model, reason, mark.kind, barred=True)]), new)
        return None

    def unavailable(self, model: str) -> str | None:
        """Why a model cannot be tried just now."""
        return self._first_available([model], self.health)[1].get(model)

    def begin(self) -> list[ev.Event]:
        """The turn goes to the preferred model or, if that is out and the user has agreed, to a stand-in."""
        route, chain = self.agent.route, self.agent.route.chain
        preferred = route.preferred
        # A session that has moved to the paid credential stays on it while the free one is spent.
        paid = [route.model] if route.model and route.model == self.directory.facts(preferred).paid else []
        model, skipped = self._first_available([preferred, *paid, *chain.models], self.health)
        mark = self.health.blocks(self.directory.address(preferred), self.now)
        if mark and not self._has_consent(model, mark):
            model = preferred
        model = model or self._last_resort() or preferred
        if model != preferred:
            source, reason = "fallback", f"skipped {_listed(skipped, model)}"
        elif route.pinned or not chain.auto:
            source, reason = "override", "the user chose it"
        else:
            source = "default"
            reason = "it is this turn's pick" if route.picked else "it is the first of the strong tier"
        events: list[ev.Event] = [ev.ModelRouted(model, source, reason, latency_ms=0.0, failed=False)]
        if model != (previous := route.model or preferred):
            reason = "it may be tried again" if model == preferred and route.fell_back else reason
            kind = mark.kind if mark and model != preferred else None
            is_a_new_pick = source == "default" and not route.fell_back and previous in chain.models
            events.append(ev.ModelSwitched(model, previous, reason, kind, picked=is_a_new_pick))
        return events

    def _has_consent(self, model: str | None, mark: Mark) -> bool:
        """To start on `model` while the preferred one has this mark, which another session may have made."""
        route = self.agent.route
        if (route.fell_back and model == route.model) or self._is_silent(route.preferred, mark.kind):
            return True
        return not route.parkings and (self._mode == "switch" or (self._mode == "ask" and model == mark.instead))

    def _respond(self, failure: ev.ModelFailed) -> Decision:
        """Mend the request if that can help. Else retry; else switch or wait, if that is agreed; else ask or stop."""
        route = self.agent.route
        if mending := self._mending(failure):
            return Decision(Record([mending]))
        outgrown = failure.kind == "context_overflow" and failure.model == route.preferred and not route.is_saving
        if failure.kind == "refused" or outgrown:
            return self._stop(failure)
        candidate, skipped = self._candidate(failure)
        objectors = {each.model for each in route.failures if each.kind == "bad_request"}
        if failure.kind == "bad_request" and (candidate is None or len(objectors) > 1):
            return self._stop(failure)
        if until := self._retry_time(failure, candidate):
            return Decision(Record([ev.ModelWaiting(failure.model, failure.kind, failure.reason, until)]))
        mode = self._mode
        # The user may have answered this very question since the request began, for another agent.
        mark = self.health.blocks(self.directory.address(failure.model), self.now)
        agreed = mode == "switch" or (mode == "ask" and mark is not None and mark.instead == candidate)
        if candidate and (self._is_silent(failure.model, failure.kind) or (agreed and not route.parkings)):
            return self._switch(failure, candidate, skipped)
        if _can_wait(failure) and (mode == "wait" or route.parkings):
            return self._park(failure)
        question = self._question(failure, candidate, skipped)
        if mode == "ask" and question.options != ("stop",):
            return Decision(Record([question]))
        return self._stop(failure, candidate, skipped)

    def _mending(self, failure: ev.ModelFailed) -> ev.Event | None:
        """Leave out what the provider objected to, once; or have a request that was too long summarised."""
        agent, route, context = self.agent, self.agent.route, self.agent.request.context
        is_first_refusal = [each.refused for each in route.failures].count(failure.refused) == 1
        can_drop = failure.refused == "signature" or (failure.refused == "image" and agent.history.has_images)
        if failure.refused and can_drop and is_first_refusal and context:
            reason = f"{failure.model} refused the request, so it is sent again without {_DROPPED[failure.refused]}."
            return ev.ContextRebased(context, agent.request.basis, reason, drops_images=failure.refused == "image")
        if failure.kind == "context_overflow" and route.overflows < OVERFLOWS and compaction.can_shrink(agent):
            return ev.CompactionRequested(by_user=False)
        return None

    def _obey(self, failure: ev.ModelFailed, question: ev.QuestionAsked, answer: ev.QuestionAnswered) -> Decision:
        facts, (candidate, skipped) = self.directory.facts(failure.model), self._candidate(failure)
        match answer.answer:
            case "stop":
                return self._stop(failure, candidate, skipped)
            case "retry_later":
                return self._park(failure)
            case "retry_once" | "retry_always" if question.model:
                return self._switch(failure, question.model, skipped, stays=answer.answer == "retry_always")
            case "retry_with_credits" if facts.paid:
                return self._switch(failure, facts.paid, {})
            case other if other.removeprefix(SAVE) in self._offers():
                model = other.removeprefix(SAVE)
                switch = self._switch(failure, model, {}, stays=True)
                return Decision(switch.move, switch.mark, save=model if other.startswith(SAVE) else None)
        # It was `upgrade`, or an option that this runner's keys no longer allow.
        page = [ev.Notice(f"You can upgrade at {facts.billing}")] if answer.answer == "upgrade" else []
        return Decision(Record([*page, self._question(failure, candidate, skipped)]))

    @property
    def _unasked_mode(self) -> OnFailure:
        return "switch" if self.agent.route.chain.written else "stop"

    @property
    def _mode(self) -> OnFailure:
        return self._unasked_mode if self.on_failure == "ask" and not self.can_ask else self.on_failure

    def _is_silent(self, model: str, kind: FailureKind) -> bool:
        """Nobody is asked about leaving a model that was only the router's way to save money."""
        route, chain = self.agent.route, self.agent.route.chain
        expendable = kind in TRANSIENT or (route.is_saving and model == route.picked)
        by_default = chain.auto and expendable and self.on_failure not in ("wait", "stop")
        return chain.link(model).actions.get(kind, "silent" if by_default else "prompt") == "silent"

    def _retry_time(self, failure: ev.ModelFailed, candidate: str | None) -> float | None:
        route = self.agent.route
        link = route.chain.link(failure.model)
        attempts, allowed = sum(each.model == failure.model for each in route.failures), link.max_attempts
        if failure.kind == "incomplete":
            allowed = min(allowed, INCOMPLETE_ATTEMPTS)
        elif failure.scope == "provider":
            allowed = 1 if candidate else min(allowed, UNREACHABLE_ATTEMPTS)
        elif candidate and self.health.mark_on(self.directory.address(failure.model), self.now):
            allowed = 1
        if failure.kind not in _RETRIED or failure.refused == "retry" or attempts >= allowed:
            return None
        if failure.until is not None:
            return failure.until if failure.until - self.now <= LONGEST_SERVER_DELAY else None
        share = TOTAL_BACKOFF_SECONDS / max(sum(each.max_attempts - 1 for each in route.chain.links), allowed - 1)
        return self.now + min(0.25 * 2.0 ** min(attempts, 10), share) * (0.8 + 0.2 * self.jitter)

    def _candidate(self, failure: ev.ModelFailed) -> tuple[str | None, dict[str, str]]:
        route, mark = self.agent.route, self._mark(failure)
        health = self.health.marked(*mark, self.now) if mark else self.health
        models = [
            route.preferred,
            *route.chain.models,
            *([route.previous] if route.previous and not route.previous.endswith(PAID) else []),
        ]
        model, skipped = self._first_available(models, health)
        if not model and (last := self._last_resort()) and not (mark and mark[0] in self.directory.address(last).keys):
            model = last
        failed = {each.model for each in route.failures}
        return model, {name: why for name, why in skipped.items() if name not in failed and name != model}

    def _first_available(self, models: list[str], health: Health) -> tuple[str | None, dict[str, str]]:
        return health.first_available(models, self.directory.address, self.now, self.agent.route.left, self._unfit)

    def _last_resort(self) -> str | None:
        """It is tried whatever its health says, since that is only what was last heard; and however much has to be
        summarised for it.
        """
        links = self.agent.route.chain.links
        return next(
            (link.model for link in links if link.last_resort and not self._unfit(link.model, squeezed=True)), None
        )

    def _unfit(self, model: str, *, squeezed: bool = False) -> str | None:
        route, facts = self.agent.route, self.directory.facts(model)
        tokens = self.agent.request.context_size // 2 if squeezed else self.agent.tokens(facts.window)
        if any(each.model == model for each in route.failures):
            return "it has failed this request"
        # The size is an estimate, and for the preferred model the provider's own verdict is better.
        return facts.problem or (too_small(facts.window, tokens) if model != route.preferred else None)

    def _mark(self, failure: ev.ModelFailed, instead: str | None = None) -> tuple[str, Mark] | None:
        if failure.scope == "reply" or failure.kind in ("context_overflow", "bad_request"):
            return None
        default: Transition = "sticky_retry" if failure.kind in _STICKY and failure.scope == "model" else "terminal"
        state = self.agent.route.chain.link(failure.model).transitions.get(failure.kind, default)
        key = self.directory.address(failure.model).key(failure.scope)
        mark = Mark.made(state, failure.kind, failure.reason, failure.until, now=self.now, instead=instead)
        return key, replace(mark, bars=failure.refused == "access" or failure.kind == "not_found")

    def _switch(self, failure: ev.ModelFailed, model: str, skipped: dict[str, str], stays: bool = False) -> Decision:
        reason = f"{failure.kind}: {failure.reason.rstrip('.')}" + (f"; skipped {_listed(skipped)}" if skipped else "")
        switched = ev.ModelSwitched(model, failure.model, reason, failure.kind, stays)
        return Decision(Record([switched]), self._mark(failure, model))

    def _park(self, failure: ev.ModelFailed) -> Decision:
        until = self._parked_until(failure)
        return Decision(Record([ev.ModelWaiting(failure.model, failure.kind, failure.reason, until, parked=True)]))

    def _parked_until(self, failure: ev.ModelFailed) -> float:
        growth = 2.0 ** min(self.agent.route.parkings, 10)
        if failure.until is not None and failure.until > failure.time:  # A time that keeps proving wrong is overruled.
            return max(failure.until, self.now + min(growth - 1, LONGEST_PARKING_SECONDS))
        return self.now + min(FIRST_PARKING_SECONDS * growth, LONGEST_PARKING_SECONDS)

    def _stop(
        self, failure: ev.ModelFailed, candidate: str | None = None, skipped: dict[str, str] | None = None
    ) -> Decision:
        lines = self._account(skipped or {})
        if failure.kind == "context_overflow":
            lines.append(
                "It does not fit, and no more can be summarised. Resume with a model that has a larger window."
            )
        if candidate:
            lines.append(f"To go on with {candidate} when this happens, use --on-failure switch.")
        elif _can_wait(failure):
            lines.append("To wait when this happens, use --on-failure wait; or give a chain and --on-failure switch.")
        return Decision(Stop("failed", failure.kind, "\n".join(lines)))

    def _question(self, failure: ev.ModelFailed, candidate: str | None, skipped: dict[str, str]) -> ev.QuestionAsked:
        facts, options = self.directory.facts(failure.model), {}
        if candidate:
            options["retry_once"] = f"use {candidate} until {self.agent.route.preferred} recovers"
            options["retry_always"] = f"switch to {candidate} and stay on it"
        if failure.kind in ("quota", "rate_limit") and facts.paid and not self._unfit(facts.paid):
            options["retry_with_credits"] = "use the same model with your paid key"
        if _can_wait(failure):
            options["retry_later"] = f"wait {duration(self._parked_until(failure) - self.now)}, then try again"
        for model in self._offers():
            options[model] = "switch to it and stay on it"
            if self.can_save:
                options[SAVE + model] = "the same, and add it to the chain in your settings"
        if failure.kind in ("quota", "rate_limit") and facts.billing:
            options["upgrade"] = f"see {facts.billing}"
        options["stop"] = "end the turn, which can be resumed"
        text = "\n".join(self._account(skipped))
        default = "retry_once" if candidate and self._unasked_mode == "switch" else "stop"
        return ev.QuestionAsked(
            self.question_id, "model", text, tuple(options), default, model=candidate, effects=options
        )

    def _offers(self) -> list[str]:
        route = self.agent.route
        models = self.directory.elsewhere([*route.chain.models, route.preferred])
        return [model for model in models if self._first_available([model], self.health)[0]]

    def _account(self, skipped: dict[str, str]) -> list[str]:
        """Each model that this request could not use, and why."""
        lines = []
        for model, failure in {each.model: each for each in self.agent.route.failures}.items():
            later = failure.until is not None and failure.until > self.now + 1
            when = f" It asks for {duration((failure.until or 0) - self.now)}." if later else ""
            lines.append(f"{model} failed ({failure.kind}): {failure.reason.rstrip('.')}.{when}")
        return lines + [f"{model} was skipped: {reason}." for model, reason in skipped.items()]


def too_small(window: int, tokens: int) -> str | None:
    """Why a request does not fit, leaving a twentieth of the window for the reply."""
    fits = tokens <= window * 0.95
    return None if fits else f"its window of {window:,} tokens is too small for about {tokens:,}"


def _can_wait(failure: ev.ModelFailed) -> bool:
    return failure.kind in _WAITING_HELPS and failure.refused not in ("retry", "access")


def _listed(skipped: dict[str, str], chosen: str | None = None) -> str:
    return ", ".join(f"{model} ({reason})" for model, reason in skipped.items() if model != chosen)
