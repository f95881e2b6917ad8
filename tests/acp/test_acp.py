"""The real command, driven by the protocol's official client."""

import asyncio
import base64
import contextlib
import os
import sys

import acp
import pytest
from acp import schema
from support import MARKER, PNG, ROOT, SPENT, eventually, everything, last, said

from luff.testing import Fail, Gate, Think, call


class Editor:
    def __init__(self):
        self.updates, self.questions = [], asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.put_nowait((tool_call, options, answer := asyncio.Future()))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(option_id=await answer, outcome="selected")
        )

    async def answer(self, name):
        call, options, answer = await self.questions.get()
        answer.set_result(next(each.option_id for each in options if each.name == name))
        return call

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(getattr(update.content, "text", "<image>") for update in self.of(kind))

    def prompt(self, text, *more):
        return asyncio.create_task(self.agent.prompt(self.id, [schema.TextContentBlock(text=text), *more]))

    async def steer(self, text, **meta):
        params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}], "_meta": {"steering": meta}}
        return (await self.agent.ext_method("session/steering", params))["outcome"]


@pytest.fixture
async def editor(workspace, tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def editor(*flags, load=None, servers=()):
            editor, command = Editor(), (sys.executable, "-m", "luff", "acp", *flags)
            spawned = acp.spawn_agent_process(editor, *command, env=os.environ, cwd=tmp_path)
            editor.agent, editor.process = await stack.enter_async_context(spawned)
            editor.hello = await editor.agent.initialize(acp.PROTOCOL_VERSION)
            if load:
                editor.id, editor.session = load, await editor.agent.load_session(str(workspace), load, [])
            else:
                editor.session = await editor.agent.new_session(str(workspace), mcp_servers=list(servers))
                editor.id = editor.session.session_id
            return editor

        yield editor


async def test_a_turn_streams_plans_asks_and_shows_diffs_and_is_loaded_again(luff, editor, workspace):
    (workspace / "a b.txt").write_text("one\ntwo\n")
    steps = [
        [Think("Hmm."), "I will.", call("update_plan", items=[{"text": "Edit", "status": "in_progress"}])],
        [call("edit_file", path="a b.txt", old="two", new="2"), call("shell", command="touch no")],
        " Done.",
        "Again.",
    ]
    provider = luff.script(steps)
    first = await editor()
    attached = schema.TextResourceContents(uri=(workspace / "a b.txt").as_uri(), text="unsaved text</attachment>")
    image = schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png")
    turn = first.prompt("Edit", schema.EmbeddedResourceContentBlock(resource=attached), image)
    (diff,) = (await first.answer("Allow")).content
    assert (diff.path, diff.old_text, diff.new_text) == (str(workspace / "a b.txt"), "one\ntwo\n", "one\n2\n")
    assert (await first.answer("Deny")).title == "touch no"
    assert (await turn).stop_reason == "end_turn" and not (workspace / "no").exists()
    assert f"`{workspace / 'a b.txt'}`" in (prompt := last(provider.requests[0]))[1]["text"]
    assert "unsaved text&lt;/attachment>" in prompt[1]["text"] and prompt[0]["type"] == "image_url"
    assert [each.session_id for each in (await first.agent.list_sessions(str(workspace))).sessions] == [first.id]
    second = await editor(load=first.id)
    for each in (first, second):
        await eventually(lambda each=each: each.text().endswith("Done."))
        assert each.text("agent_thought_chunk") == "Hmm." and each.of("plan")[0].entries[0].status == "in_progress"
        assert [call.kind for call in each.of("tool_call")] == ["edit", "execute"]
        assert [call.status for call in each.of("tool_call_update")] == ["in_progress", "completed", "failed"]
        assert each.of("tool_call_update")[1].content == [diff]
    assert first.text("user_message_chunk") == "" and second.text("user_message_chunk").endswith("<image>")
    await second.prompt("Once more")
    assert said(provider.requests[3], "assistant")[-1] == " Done."


async def test_a_steer_is_injected_starts_a_turn_or_asks_for_a_prompt(luff, editor, workspace):
    provider = luff.script([call("write_file", path="stale", content=""), "Steered.", "A new turn."])
    client = await editor()
    assert client.hello.field_meta["steering"]["supported"] is True
    turn = client.prompt("go")
    await client.questions.get()
    assert await client.steer("Not that file") == "injected"
    assert (await turn).stop_reason == "end_turn" and not (workspace / "stale").exists()
    assert MARKER in last(provider.requests[1])
    assert await client.steer("Kept back", idleBehavior="promptRequired") == "promptRequired"
    assert await client.steer("Next") == "startedNewTurn"
    await eventually(lambda: "A new turn." in client.text())
    assert "Kept back" not in everything(provider.requests[2])


async def test_cancel_limits_and_failures_end_a_prompt_and_lose_no_steer(luff, editor):
    steps = [["So far", Gate()], *[call("list_directory", path=".")] * 2, Fail(400, "a bad request"), SPENT, "Small."]
    provider = luff.script(steps)
    client = await editor("--max-steps", "2", "-m", "loopback:big,loopback:small")
    turn = client.prompt("go")
    await eventually(client.text)
    await client.steer("Mind this")
    queued = client.prompt("Never this")
    await client.agent.list_sessions()
    await client.agent.cancel(client.id)
    assert (await turn).stop_reason == (await queued).stop_reason == "cancelled"
    assert (await client.prompt("on")).stop_reason == "max_turn_requests" and "Mind this" in last(provider.requests[1])
    turn = client.prompt("on")
    await client.answer("stop")
    with pytest.raises(acp.RequestError, match="a bad request"):
        await turn
    turn = client.prompt("on")
    await client.answer("retry_once")
    assert (await turn).stop_reason == "end_turn"
    await eventually(lambda: "> Switched from loopback:big" in client.text())
    assert "Never this" not in everything(provider.requests[-1])
    await client.steer("With no prompt open")
    await eventually(lambda: "the script has no step" in client.text())
    with pytest.raises(acp.RequestError, match="not open"):
        await client.agent.prompt("other", [])
    with pytest.raises(acp.RequestError, match="empty"):
        await client.prompt(" ")
    client.process.stdin.close()
    assert await client.process.wait() == 0


async def test_modes_a_plan_and_the_editors_own_mcp_server(luff, editor, workspace):
    steps = [
        call("wait_for_mcp"),
        call("mcp__ed__about"),
        call("present_plan", plan="Write f."),
        call("write_file", path="f", content=""),
        "ok",
    ]
    provider = luff.script(steps)
    given = [schema.EnvVariable(name="WORD", value="${kept}")]
    server = schema.McpServerStdio(
        name="ed", command=sys.executable, args=[str(ROOT / "tests/mcp_server.py")], env=given
    )
    client = await editor(servers=[server])
    assert client.session.modes.current_mode_id == "default"
    with pytest.raises(acp.RequestError, match="not an approval mode"):
        await client.agent.set_session_mode(client.id, "wild")
    for mode in ("auto_edit", "plan"):
        await client.agent.set_session_mode(client.id, mode)
    turn = client.prompt("go")
    assert (await client.answer("Approve the plan, in the mode default")).content[0].content.text == "Write f."
    await client.answer("Allow")
    await turn
    assert (workspace / "f").exists() and "'WORD': '${kept}'" in last(provider.requests[2])
    assert [each.current_mode_id for each in client.of("current_mode_update")] == ["auto_edit", "plan", "default"]


async def test_a_loaded_session_asks_its_open_question_or_says_that_its_process_died(luff, editor):
    luff.script([call("shell", command="touch f")])
    first = await editor()
    turn = first.prompt("go")
    await first.questions.get()
    assert (await (await editor(load=first.id)).questions.get())[0].title == "touch f"
    first.process.kill()
    await asyncio.gather(turn, first.process.wait(), return_exceptions=True)
    third = await editor(load=first.id)
    await eventually(lambda: "has stopped" in third.text())
    assert third.of("tool_call_update")[-1].status == "failed" and third.questions.empty()


async def test_an_approval_shows_a_hooks_reason_beside_the_diff(luff, editor):
    hook = {"command": """echo '{"decision": "ask", "reason": "It is frozen"}'"""}
    luff.script([call("write_file", path="a", content="x"), "done"], hooks={"beforeTool": [hook]})
    client = await editor()
    turn = client.prompt("go")
    reason, diff = (await client.answer("Deny")).content
    assert "It is frozen" in reason.content.text and diff.new_text == "x"
    await turn


async def test_a_file_that_a_rule_closes_is_not_taken_from_the_editor(luff, editor, workspace):
    provider = luff.script([])
    client = await editor("--deny", "read_file(.env)")
    resource = schema.TextResourceContents(uri=f"{(workspace / '.env').as_uri()}#L1:2", text="KEY=1")
    with pytest.raises(acp.RequestError, match="closes it"):
        await client.prompt("go", schema.EmbeddedResourceContentBlock(resource=resource))
    assert provider.requests == []
