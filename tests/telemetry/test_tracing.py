import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Collector
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import THROTTLED, Cast

from luff.testing import Gate, call


@pytest.fixture
def traced():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


@pytest.mark.parametrize("content", [False, True])
async def test_a_steered_turn_is_one_trace(start, traced, content):
    provider, finished = traced

    def inner(word: str) -> str:
        provider.get_tracer("app").start_span("the tool's own").end()
        return "secret result"

    first = [gate := Gate(), call("inner", word="secret held")]
    cast = Cast(
        [THROTTLED, first, call("delegate", task="child secret"), "secret answer"],
        child=[call("inner", word="secret"), "ok"],
    )
    rig = await start(cast, tools=[inner], tracer_provider=provider, settings={"tracing": {"content": content}})
    with provider.get_tracer("app").start_as_current_span("the caller's"):
        await rig.session.send("secret prompt")
    await gate.reached()
    await rig.session.send("secret steer", id="s")
    gate.open()
    await rig.journal()
    by_id = {span.context.span_id: span for span in finished()}
    assert {(span.name, span.parent and by_id[span.parent.span_id].name) for span in finished()} == {
        ("the caller's", None),
        ("invoke_agent luff", "the caller's"),
        *((name, "invoke_agent luff") for name in ("route", "chat scripted", "execute_tool delegate")),
        ("invoke_agent subagent", "execute_tool delegate"),
        *((name, "invoke_agent subagent") for name in ("route", "chat scripted", "execute_tool inner")),
        ("the tool's own", "execute_tool inner"),
    }
    turn, (failed, *_, answer) = finished()[-1], [span for span in finished() if span.name.startswith("chat")]
    steer = [event.name for event in turn.events if event.attributes.get("luff.message.id") == "s"]
    assert steer == [f"luff.message.{step}" for step in ("accepted", "delivered", "seen", "answered")]
    assert "luff.tool.held" in [event.name for event in turn.events]
    assert failed.attributes["error.type"] == "rate_limit" and not failed.status.is_ok
    assert answer.attributes["gen_ai.usage.input_tokens"] > 0 and answer.attributes["gen_ai.provider.name"] == "test"
    exported = "".join(span.to_json() for span in finished())
    assert [f"secret {word}" in exported for word in ("prompt", "steer", "result", "answer")] == [content] * 4
    assert content or "secret" not in exported


async def test_the_spans_of_a_runner_that_stops_are_ended(start, traced):
    provider, finished = traced
    rig = await start([gate := Gate(), "ok"], tracer_provider=provider)
    await rig.session.send("go")
    await gate.reached()
    await rig.crash()
    await rig.session.resume()
    await rig.journal()
    turns = [span.attributes for span in finished() if span.name == "invoke_agent luff"]
    assert [each.get("luff.outcome") for each in turns] == [None, "completed"]
    assert turns[0]["luff.turn"] == turns[1]["luff.turn"]


async def test_the_command_exports_to_a_collector(luff):
    names = []

    async def take(request):
        (resource,) = ExportTraceServiceRequest.FromString(await request.read()).resource_spans
        names.extend(span.name for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/traces", take)
    luff.script(["ok"])
    async with Collector(app) as collector:
        await luff("-p", "go", env={"OTEL_EXPORTER_OTLP_ENDPOINT": str(collector.make_url(""))})
    assert names == ["route", "chat scripted", "invoke_agent luff"]


async def test_a_plain_run_imports_none_of_the_protocols(luff):
    luff.script([call("list_directory"), "ok"])
    done = await luff("-p", "go", "-o", "json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert json.loads(done.out)["answer"] == "ok" and "msgspec" in imported
    assert imported.isdisjoint(
        {"mcp", "acp", "opentelemetry", "yaml", "pydantic", "psycopg", "prompt_toolkit", "fastapi"}
    )
