"""OpenTelemetry spans under the GenAI conventions, made from the events that a runner sees."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from luff.core import events as ev
from luff.core.conversation import Input, Reply, ToolResult, Usage
from luff.core.state.agent import AgentState
from luff.core.state.session import SessionState
from luff.presentation.notices import log_name
from luff.threads import in_thread
from luff.version import VERSION

FLUSH_SECONDS = 3.0
MAX_CONTENT = 20_000  # characters of one text
_PROVIDERS = {"gemini": "gcp.gemini", "moonshot": "moonshot_ai"}


class Tracing:
    def __init__(self, provider: trace.TracerProvider, content: bool, shut_down: Callable[[], None] | None) -> None:
        self._tracer, self._content, self._shut_down = provider.get_tracer("luff", VERSION), content, shut_down
        self._sessions: dict[str, _Spans] = {}

    def observe(self, state: SessionState, event: ev.Event) -> None:
        if not isinstance(event, ev.PASSING):
            if (id := state.summary.id) not in self._sessions:
                self._sessions[id] = _Spans(self._tracer, state, self._content)
            self._sessions[id].take(event)

    def within(self, state: SessionState, call: str) -> contextlib.AbstractContextManager[object]:
        """So that a tool's own spans are children of its call's."""
        spans = self._sessions.get(state.summary.id)
        span = spans and spans.open.get(("call", call))
        return trace.use_span(span, record_exception=False) if span else contextlib.nullcontext()

    def leave(self, state: SessionState) -> None:
        spans = self._sessions.pop(state.summary.id, None)
        for span in reversed(spans.open.values()) if spans else ():
            span.set_attribute("luff.unfinished", True)
            span.end()

    async def close(self) -> None:
        if self._shut_down:
            with contextlib.suppress(TimeoutError):  # The collector is down.
                await asyncio.wait_for(in_thread(self._shut_down), FLUSH_SECONDS)


class _Spans:
    """Those of one session. `state` is always as it was before the event."""

    def __init__(self, tracer: trace.Tracer, state: SessionState, content: bool) -> None:
        self._tracer, self._state, self._content = tracer, state, content
        self.open: dict[tuple[str, str | None], Span] = {}

    def take(self, event: ev.Event) -> None:
        request = "request", event.agent
        match event:
            case ev.TurnStarted() | ev.AgentStarted():
                self._agent(event)
            case ev.TurnEnded() | ev.AgentEnded():
                self._agent(event)
                self._end(request, event, {"luff.unfinished": True})
                told = _usage(event.usage) | {"luff.outcome": event.outcome, "luff.reason": event.reason}
                self._end(("agent", event.agent), event, told, event.reason if event.outcome == "failed" else None)
            case ev.StepStarted():
                self._request(event, event.model, {"luff.step": event.step} | self._input(event))
            case ev.CompactionStarted():
                self._request(event, event.model, {"luff.compaction": True})
            case ev.ReplyFinished():
                finish = "tool_call" if event.calls else event.finish
                told = {"gen_ai.response.finish_reasons": [finish]}
                if self._content:
                    said = {"role": "assistant", "parts": _parts(event), "finish_reason": finish}
                    told["gen_ai.output.messages"] = _json([said])
                self._end(request, event, _usage(event.usage) | told)
            case ev.ContextRebased(usage=Usage() as usage):
                self._end(request, event, _usage(usage))
            case ev.ModelFailed():
                self._end(request, event, _usage(event.usage) if event.usage else {}, event.kind)
            case ev.ToolStarted():
                self._call(event)
            case ev.ToolFinished():
                self._call(event)  # One that is refused never started.
                error = "denied" if event.denial is not None else "tool_error" if event.is_error else None
                self._end(("call", event.call), event, {"gen_ai.tool.call.result": self._text(event.result)}, error)
            case ev.ModelRouted() | ev.ModelSwitched():
                self._route(event)
            case ev.ToolHeld() | ev.ToolBackgrounded():
                self._note(event, {"gen_ai.tool.name": event.name, "gen_ai.tool.call.id": event.call})
            case ev.MessageEvent() if event.turn and not isinstance(event, ev.MessageAcknowledged):
                about = {"id": event.id, "when": event.when, "origin": event.origin, "text": self._text(event.text)}
                self._note(event, {f"luff.message.{name}": value for name, value in about.items()})
            case ev.QuestionAsked() | ev.QuestionAnswered() | ev.ModelWaiting():
                self._note(event, {"luff.kind": getattr(event, "kind", None)})

    def _agent(self, event: ev.Event, agent: str | None = "") -> Span:
        """It is opened on demand, since a runner may take over in the middle of a turn."""
        agent, summary = event.agent if agent == "" else agent, self._state.summary
        if ("agent", agent) not in self.open:
            assignment = self._state_of(agent).assignment
            start = event if isinstance(event, ev.AgentStarted) else assignment and assignment.start
            name = (start.brief.preset or "subagent") if agent and start else summary.preset or "luff"
            parent = (self.open.get(("call", start.call)) or self._agent(event, None)) if agent and start else None
            about = {"gen_ai.agent.name": name, "gen_ai.agent.id": agent, "luff.turn": log_name(summary, event.turn)}
            about |= _model(summary.model_name)
            self.open["agent", agent] = self._start("invoke_agent", name, parent, event.time, about)
        return self.open["agent", agent]

    def _request(self, event: ev.Event, model: str, about: Mapping[str, Any]) -> None:
        self._end(("request", event.agent), event, {"luff.unfinished": True})
        name, parent = model.partition(":")[2], self._agent(event)
        span = self._start("chat", name, parent, event.time, {**_model(model), **about}, SpanKind.CLIENT)
        self.open["request", event.agent] = span

    def _call(self, event: ev.ToolEvent) -> None:
        if event.turn and ("call", event.call) not in self.open:
            about = {"name": event.name, "type": "function", "call.id": event.call}
            if self._content:
                about["call.arguments"] = _json(event.arguments)[:MAX_CONTENT]
            named = {f"gen_ai.tool.{key}": value for key, value in about.items()}
            self.open["call", event.call] = self._start(
                "execute_tool", event.name, self._agent(event), event.time, named
            )

    def _route(self, event: ev.ModelRouted | ev.ModelSwitched) -> None:
        """A reason may quote the request, so it counts as content."""
        about = _model(event.model) | {"luff.route.reason": self._text(event.reason)}
        if isinstance(event, ev.ModelSwitched):
            about |= {"luff.route.source": "switch", "luff.route.previous": event.previous, "luff.kind": event.kind}
        else:
            about |= {"luff.route.source": event.source, "luff.route.failed": event.failed}
        began = event.time - getattr(event, "latency_ms", 0) / 1000
        span = self._start("route", "", self._agent(event), began, about)
        for each in getattr(event, "opinions", ()):
            heard = {
                "strategy": each.strategy,
                "model": each.model,
                "latency_ms": each.latency_ms,
                "failed": each.failed,
            }
            span.add_event(
                "luff.opinion", _given({f"luff.route.{key}": it for key, it in heard.items()}), _ns(event.time)
            )
        span.end(_ns(event.time))

    def _note(self, event: ev.Event, about: Mapping[str, Any]) -> None:
        if event.turn:
            self._agent(event).add_event(f"luff.{event.type}", _given(about), _ns(event.time))

    def _start(
        self,
        operation: str,
        name: str,
        parent: Span | None,
        time: float,
        about: Mapping[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        known = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": log_name(self._state.summary), **about}
        context = trace.set_span_in_context(parent) if parent else None
        return self._tracer.start_span(
            f"{operation} {name}".strip(), context, kind, _given(known), start_time=_ns(time)
        )

    def _end(
        self, key: tuple[str, str | None], event: ev.Event, about: Mapping[str, Any], error: str | None = None
    ) -> None:
        if span := self.open.pop(key, None):
            span.set_attributes(_given({**about, "error.type": error}))
            if error:
                span.set_status(StatusCode.ERROR, error)
            span.end(_ns(event.time))

    def _input(self, event: ev.Event) -> dict[str, Any]:
        """What is new in this request. The whole history in every span would grow with the square of the steps."""
        if not self._content:
            return {}
        agent = self._state_of(event.agent)
        said = [self._message(entry) for entry in agent.history.entries[agent.sent :] if not isinstance(entry, Reply)]
        return {"gen_ai.input.messages": _json(said)}

    def _message(self, entry: Input | ToolResult) -> dict[str, Any]:
        text = self._text(entry.text)
        if isinstance(entry, Input):
            return {"role": "user", "parts": [{"type": "text", "content": text}]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": entry.call, "response": text}]}

    def _state_of(self, agent: str | None) -> AgentState:
        return self._state.main.children.get(agent or "", self._state.main)

    def _text(self, text: str) -> str | None:
        return text[:MAX_CONTENT] if self._content else None


def _parts(reply: ev.ReplyFinished) -> list[dict[str, Any]]:
    calls = ({"type": "tool_call", "id": each.id, "name": each.name} for each in reply.calls)
    return [*([{"type": "text", "content": reply.text[:MAX_CONTENT]}] if reply.text else ()), *calls]


def _model(name: str) -> dict[str, Any]:
    provider, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or None}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "luff.cost": usage.cost,
    }


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)
