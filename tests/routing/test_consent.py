"""The question about the model, its answers, and answers given ahead of time."""

import json

import pytest
from support import SPENT, THROTTLED, declared, last, leave_open, verdict

from luff.testing import Fail, ScriptedModel, call

FOR_AN_HOUR = Fail(429, "Later", {"Retry-After": "3600"})


@pytest.fixture
def asked(start):
    """A session of two models, whose first has failed, with its open question."""

    async def asked(first, second, **options):
        chain = ScriptedModel(first, name="a"), ScriptedModel(second, name="b")
        rig = await start(chain, on_question=leave_open, **options)
        await rig.session.send("task")
        return rig, await rig.until("question.asked")

    return asked


async def answers(rig):
    return [event.answer for event in await rig.journal("turn.ended")]


@pytest.mark.parametrize(("answer", "after_recovery"), [("retry_once", "a"), ("retry_always", "b")])
async def test_only_retry_always_stays_after_the_model_recovers(asked, clock, answer, after_recovery):
    rig, question = await asked([SPENT, "a"], ["b"] * 3)
    assert (question.kind, question.options) == ("model", ("retry_once", "retry_always", "retry_later", "stop"))
    await rig.session.answer(question.id, answer)
    await rig.journal()
    await rig.session.run("still spent")
    clock(3600)
    await rig.session.run("recovered")
    assert (await answers(rig), len(await rig.journal("question.asked"))) == (["b", "b", after_recovery], 1)


async def test_stop_marks_nothing_and_the_turn_can_be_resumed(asked):
    rig, question = await asked([SPENT, "a"], [])
    await rig.session.answer(question.id, "stop")
    assert await rig.outcomes() == [("failed", "quota")]
    await rig.session.resume()
    assert (await answers(rig))[-1] == "a"


async def test_retry_later_counts_down_and_goes_on_by_itself(asked):
    entry = [Fail(429, "Daily quota", {"Retry-After": "0.3"}), "a"]
    rig, question = await asked(entry, [])
    await rig.session.answer(question.id, "retry_later")
    assert (await answers(rig), (await rig.until("model.waiting")).parked) == (["a"], True)


async def test_a_steer_waits_with_the_question_and_joins_the_next_request(asked):
    rig, question = await asked([SPENT], ["b"])
    assert "question about the model" in (await rig.session.send("steer", when="now")).waiting_for
    await rig.session.answer(question.id, "retry_once")
    assert (await answers(rig), "steer" in last(rig.model[1].requests[0])) == (["b"], True)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("action", ["cancel", "change"])
async def test_a_cancel_or_a_change_of_model_ends_a_question_or_a_wait(asked, waits, action):
    rig, question = await asked([FOR_AN_HOUR], [])
    if waits:
        await rig.session.answer(question.id, "retry_later")
        await rig.until("model.waiting")
    await (rig.session.cancel() if action == "cancel" else rig.session.set_model(ScriptedModel(["c"], name="c")))
    assert await answers(rig) == ["" if action == "cancel" else "c"]
    assert len(await rig.journal("question.withdrawn")) == (not waits)


async def test_the_question_outlives_its_runner(asked, start):
    rig, question = await asked([SPENT], ["b"])
    await rig.crash()
    resumed = await start(rig.model, id=rig.session.id, on_question=leave_open)
    await resumed.session.answer(question.id, "retry_once")
    await resumed.session.resume()
    assert (await answers(resumed), len(rig.model[0].requests)) == (["b"], 1)


@pytest.mark.parametrize(
    ("mode", "outcome", "weak_requests"), [("switch", "completed", 1), ("stop", "failed", 0), ("wait", "completed", 0)]
)
async def test_on_failure_answers_ahead_of_time(start, mode, outcome, weak_requests):
    spent = Fail(429, "Daily quota", {"Retry-After": "0.05"})
    chain = ScriptedModel([call("change", name="x"), spent, spent, "a"], name="a"), ScriptedModel(["b"], name="b")
    rig = await start(chain, settings={"routing": {"onFailure": mode}}, on_question=leave_open)
    assert ((await rig.session.run("task")).outcome, len(chain[1].requests)) == (outcome, weak_requests)


async def test_a_paid_key_is_offered_and_kept_to_while_the_free_one_is_spent(start, serve, monkeypatch):
    monkeypatch.setenv("PAID", "paid-key")
    work = serve([SPENT, "paid", "paid"], name="work")
    settings = declared(work)
    settings["providers"]["work"] |= {"apiKey": "free-key", "paidApiKey": "$PAID", "billingUrl": "https://pay.example"}
    choices = iter(["upgrade", "retry_with_credits"])
    rig = await start("work:m", settings=settings, on_question=lambda question: next(choices))
    assert [(await rig.session.run("task")).models for _ in range(2)] == [["work:m (paid)"]] * 2
    assert [headers["authorization"][7:] for headers in work.headers] == ["free-key", "paid-key", "paid-key"]
    assert "https://pay.example" in (await rig.until("notice")).text


@pytest.fixture
def spent_gemini(serve, monkeypatch):
    def respond(request):
        spent = Fail(429, "Quota exceeded for metric: requests per day, limit: 50.")
        return {"gemini-4-carbon": spent, "gemini-pro-latest": "second"}.get(request["model"], verdict("pro"))

    provider = serve([respond] * 12, api="gemini")
    monkeypatch.setenv("GEMINI_API_KEY", "free-key")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.base_url)
    return provider


async def test_a_spent_default_gives_way_to_the_next_after_one_question(start, spent_gemini):
    questions = []
    for rig in [await start(None, on_question=lambda question: questions.append(question) or True) for _ in range(2)]:
        assert [(await rig.session.run("task")).answer for _ in range(2)] == ["second"] * 2
    assert (len(questions), len(spent_gemini.requests)) == (1, 6)


async def test_with_nobody_to_ask_a_chain_that_the_user_did_not_write_ends_the_run(luff, spent_gemini):
    done = await luff("-p", "task")
    assert (done.code, "--on-failure switch" in done.err, len(spent_gemini.requests)) == (3, True, 2)
    done = await luff("-p", "-r", "latest", "--on-failure", "switch")
    assert (done.code, done.out) == (0, "second\n")
    assert "Switched from gemini:gemini-4-carbon to gemini:gemini-pro-latest (quota" in done.err
    assert (await luff("sessions", "-o", "json")).json[0]["model"] == "gemini:gemini-pro-latest"
    assert (await luff("-p", "Another session has not been given consent.")).code == 3


async def test_another_provider_is_only_offered_and_choosing_it_can_save_the_chain(luff, spent_gemini, serve, home):
    claude = serve(["claude"], api="anthropic")
    env = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": claude.base_url}
    home.mkdir()
    (home / "settings.json").write_text('{\n  // mine\n  "approvalMode": "default"\n}\n')
    running = await luff.start("-p", "task", "--input-format", "stream-json", "-o", "stream-json", stdin=-1, env=env)
    question = await running.until("question.asked")
    assert claude.requests == []
    assert (await luff("answer", question["id"], "save:anthropic:claude-opus-5-6")).code == 0
    assert (await running.until("turn.ended"))["answer"] == "claude"
    await running.done(b"")
    rows = (await luff("models", "-o", "json", env=env)).json
    assert [row["model"].partition(":")[0] for row in rows if row["chain"] == "auto"] == [
        "gemini",
        "gemini",
        "gemini",
        "anthropic",
    ]
    assert "// mine" in (home / "settings.json").read_text()


async def test_closing_standard_input_answers_as_if_there_were_nobody_to_ask(luff):
    luff.script([*[THROTTLED] * 3, "small"])
    line = json.dumps({"type": "send", "text": "task"}).encode()
    done = await luff("--input-format", "stream-json", "-m", "loopback:big,loopback:small", input=line)
    assert (done.code, done.out) == (0, "small\n")


async def test_consent_to_a_paid_key_is_consent_to_nothing_else(start, serve):
    work = serve([SPENT, "paid", SPENT, SPENT, "paid"], name="work")
    settings = declared(work, routing={"strong": ["work:big"], "fast": ["work:small"]})
    settings["providers"]["work"] |= {"apiKey": "free-key", "paidApiKey": "paid-key"}
    first = await start("auto", settings=settings, on_question=lambda question: "retry_with_credits")
    await first.session.run("task")
    second = await start("auto", settings=settings, on_question=lambda question: "stop")
    assert ((await second.session.run("task")).reason, work.requests[-1]["model"]) == ("quota", "big")


async def test_a_paid_key_is_never_gone_back_to_unasked(start, serve, clock):
    work = serve([SPENT, "paid", SPENT], name="work")
    settings = declared(work)
    settings["providers"]["work"] |= {"apiKey": "free-key", "paidApiKey": "paid-key"}
    choices = iter(["retry_with_credits", True])
    rig = await start("work:m", settings=settings, on_question=lambda question: next(choices))
    await rig.session.run("task")
    clock(3600)
    assert ((await rig.session.run("more")).reason, len(work.requests)) == ("quota", 3)


async def test_a_wait_is_not_turned_into_a_switch_by_another_session(asked, start, clock):
    rig, question = await asked([SPENT, SPENT, "a"], ["b"])
    await rig.session.answer(question.id, "retry_later")
    await rig.until("model.waiting")
    assert (await (await start(rig.model, on_question=lambda question: True)).session.run("task")).answer == "b"
    clock(30)
    await rig.session.send("Any message makes the runner look at the clock.")
    assert await answers(rig) == ["a"]


async def test_waits_grow_when_the_servers_own_delay_keeps_proving_wrong(start):
    spent = Fail(429, "Daily quota", {"Retry-After": "0.05"})
    rig = await start([spent] * 2, settings={"routing": {"onFailure": "wait"}})
    await rig.session.send("task")
    waits = (event async for event in rig.session.events() if event.type == "model.waiting")
    first, second = await anext(waits), await anext(waits)
    await waits.aclose()
    assert first.until - first.time < 0.1 < second.until - second.time
