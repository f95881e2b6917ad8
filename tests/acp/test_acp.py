"""The real command, driven by the protocol's official client."""

import asyncio
import base64
import contextlib
import json
import os
import sys
from pathlib import Path

import acp
import pytest
from acp import schema
from support import MARKER, PNG, ROOT, SPENT, eventually, everything, last, said

from luff.acp.updates import updates
from luff.core import events
from luff.core.state.session import SessionState
from luff.testing import Fail, Gate, Raw, Think, call


class Editor:
    def __init__(self):
        self.updates, self.questions = [], asyncio.Queue()
        self.buffers, self.asked_for, self.saves = {}, [], True

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.put_nowait((tool_call, options, answer := asyncio.Future()))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(option_id=await answer, outcome="selected")
        )

    async def read_text_file(self, session_id, path, **_):
        self.asked_for.append(Path(path).name)
        text = self.buffers.get(Path(path).name, Path(path).read_text(errors="replace"))
        if isinstance(text, Exception):
            raise text
        return schema.ReadTextFileResponse(content=text)

    async def write_text_file(self, session_id, path, content, **_):
        if self.saves:
            ending = "\r\n" if b"\r\n" in Path(path).read_bytes() else "\n"
            Path(path).write_text(content, newline=ending)

    async def answer(self, name):
        call, options, answer = await self.questions.get()
        answer.set_result(next(each.option_id for each in options if each.name == name))
        return call

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(getattr(update.content, "text", "<image>") for update in self.of(kind))

    async def command(self, text, answer=None):
        """What Luff says to it."""
        before, turn = len(self.text()), self.prompt(text)
        if answer:
            self.confirmed = (await self.answer(answer)).content[0].content.text
        assert (await turn).stop_reason == "end_turn"
        return self.text()[before:]

    def prompt(self, text, *more):
        return asyncio.create_task(self.agent.prompt(self.id, [schema.TextContentBlock(text=text), *more]))

    async def steer(self, text, **meta):
        params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}], "_meta": {"steering": meta}}
        return (await self.agent.ext_method("session/steering", params))["outcome"]


@pytest.fixture
async def editor(workspace, tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def editor(*flags, load=None, resume=None, servers=(), files=None):
            editor, command = Editor(), (sys.executable, "-m", "luff", "acp", *flags)
            spawned = acp.spawn_agent_process(editor, *command, env=os.environ, cwd=tmp_path)
            editor.agent, editor.process = await stack.enter_async_context(spawned)
            editor.hello = await editor.agent.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities(fs=files))
            if resume:
                editor.id, editor.session = resume, await editor.agent.resume_session(resume, str(workspace))
            elif load:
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
    assert (await first.agent.list_sessions(str(workspace / "elsewhere"))).sessions == []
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


def chosen(answer):
    return {option.id: option.current_value for option in answer.config_options}


async def test_the_options_set_the_model_the_effort_and_the_mode(luff, editor):
    provider = luff.script(["ok"])
    client = await editor("-m", "loopback:big,loopback:small")
    assert chosen(client.session) == {"mode": "default", "model": "loopback:big,loopback:small", "effort": "default"}
    assert [option.category for option in client.session.config_options] == ["mode", "model", "thought_level"]
    wanted = {"mode": "plan", "model": "loopback:small", "effort": "high"}
    for id, value in wanted.items():
        answer = await client.agent.set_config_option(id, client.id, value)
    assert chosen(answer) == wanted
    offered = [each.value for each in answer.config_options[1].options]
    assert offered == ["auto", "loopback:big,loopback:small", "loopback:big", "loopback:small"]
    refused = [("effort", "huge", "not an effort"), ("model", "nowhere:x", "nowhere"), ("size", "x", "no option")]
    for id, value, why in [*refused, ("model", True, "takes a name"), ("mode", "", "takes a name")]:
        with pytest.raises(acp.RequestError, match=why):
            await client.agent.set_config_option(id, client.id, value)
    await client.prompt("go")
    assert (provider.requests[0]["model"], provider.requests[0]["reasoning_effort"]) == ("small", "high")
    await client.command("/effort low")
    assert chosen(client.of("config_option_update")[-1]) == wanted | {"effort": "low"}


async def test_a_session_is_resumed_without_a_replay_renamed_and_deleted(luff, editor, workspace):
    provider = luff.script(["First.", "Second."])
    first = await editor()
    await first.prompt("The task")
    await first.agent.set_config_option("effort", first.id, "max")
    await first.command("/rename By a command")
    assert [each.title for each in first.of("session_info_update")] == ["The task", "By a command"]
    await first.agent.close_session(first.id)
    second = await editor(resume=first.id)
    assert chosen(second.session)["effort"] == "max"
    await second.prompt("More")
    assert second.text() == "Second." and said(provider.requests[1], "assistant") == ["First."]
    assert (await first.agent.set_session_title(first.id, " From\nelsewhere")).title == "From elsewhere"
    await eventually(lambda: second.of("session_info_update")[-1].title == "From elsewhere")
    with pytest.raises(acp.RequestError, match="empty"):
        await second.agent.set_session_title(first.id, " ")
    workspace.rmdir()
    for _ in range(2):
        await second.agent.delete_session(first.id)
    assert (await second.agent.list_sessions()).sessions == []
    with pytest.raises(acp.RequestError, match="not open"):
        await second.prompt("More")


async def test_deleting_ends_a_turn_here_and_is_refused_while_another_process_runs_one(luff, editor):
    luff.script([gate := Gate()])
    first, second = await asyncio.gather(editor(), editor())
    turn = first.prompt("go")
    await gate.reached()
    with pytest.raises(acp.RequestError, match="is running"):
        await second.agent.delete_session(first.id)
    await first.agent.delete_session(first.id)
    assert (await turn).stop_reason == "cancelled" and (await first.agent.list_sessions()).sessions == []


async def test_a_refusal_is_a_stop_reason_with_its_cause(luff, editor):
    chunk = {"choices": [{"delta": {"content": ""}, "finish_reason": "content_filter"}]}
    luff.script([Raw(b"data: %b\n\n" % json.dumps(chunk).encode())])
    client = await editor()
    assert (await client.prompt("go")).stop_reason == "refusal"
    assert "policy" in client.text()


def test_a_raised_effort_is_shown_as_a_notice():
    event = events.EffortRaised("loopback:big", "high", "the tests still fail")
    (shown,) = updates(event, SessionState("id"), None, ())
    assert "> Raised the effort of loopback:big to high" in shown.content.text


async def test_commands_are_offered_and_a_prompt_file_cannot_take_luffs_own(luff, editor, workspace):
    (folder := workspace / ".agents" / "commands").mkdir(parents=True)
    for name in ("greet", "undo"):
        (folder / f"{name}.md").write_text("Greet $1.")
    provider = luff.script(["Hello.", "A path."])
    client = await editor()
    await eventually(lambda: client.of("available_commands_update"))
    names = [each.name for each in client.of("available_commands_update")[0].available_commands]
    assert {"greet", "init", "pause", "continue", "forbid", "undo", "rewind"} <= set(names) and names.count("undo") == 1
    await client.prompt("/greet Ann")
    assert "Greet Ann." in last(provider.requests[0])
    assert await client.command("/undo/log is full") == "A path."
    for text, why in [("/forbid", "Write it as: /forbid RULE"), ("/undo", "undo"), ("/diff all", "/diff turn")]:
        with pytest.raises(acp.RequestError, match=why):
            await client.prompt(text)
    assert "nothing for /pause" in await client.command("/pause") and len(provider.requests) == 2


async def test_commands_show_and_take_back_changes_after_a_preview(luff, editor, workspace):
    writes = [call("write_file", path=name, content=f"in {name}\n") for name in "ab"]
    provider = luff.script([*writes, "Done.", "Instead."])
    client = await editor("--approval-mode", "auto_edit")
    await client.prompt("The first task")

    def files():
        return sorted(path.name for path in workspace.iterdir())

    assert "+in a" in (shown := await client.command("/diff")) and "2 files changed" in shown
    assert "Nothing was taken back" in await client.command("/undo", "Leave it as it is") and files() == ["a", "b"]
    assert "Delete b" in client.confirmed and "Not covered" in client.confirmed
    assert "Undid" in await client.command("/undo turn", "Undo") and files() == []
    assert "Redid" in await client.command("/redo", "Redo") and files() == ["a", "b"]
    assert (await client.command("/rewind Another task", "Rewind")).endswith("Instead.") and files() == []
    assert "The first task" not in everything(provider.requests[-1])


async def test_a_cancel_takes_nothing_back_even_if_a_yes_follows_it(luff, editor, workspace):
    luff.script([call("write_file", path="a", content=""), "Done."])
    client = await editor("--approval-mode", "auto_edit")
    await client.prompt("go")
    turn = client.prompt("/undo")
    _, _, answer = await client.questions.get()
    await client.agent.cancel(client.id)
    await client.agent.list_sessions()
    answer.set_result("yes")
    assert (await turn).stop_reason == "cancelled" and (workspace / "a").exists()


async def test_commands_pause_forbid_pin_and_go_on(luff, editor, workspace):
    steps = [[gate := Gate(), call("write_file", path="a", content="")], "Denied.", "Pinned.", "A summary."]
    provider = luff.script(steps)
    client = await editor("--approval-mode", "auto_edit")
    turn = client.prompt("go")
    await gate.reached()
    assert await client.steer("/pause") == "injected" and "Go on with /continue" in client.text()
    gate.open()
    await client.prompt("/forbid", schema.ResourceContentBlock(name="a", uri=(workspace / "a").as_uri()))
    assert (await client.command("/continue")).endswith("Denied.")
    assert (await turn).stop_reason == "end_turn" and not (workspace / "a").exists()
    assert await client.command("/pin Use tabs") == "Pinned." and "Use tabs" in last(provider.requests[2])
    listed = await client.command("/standing")
    assert "pin: Use tabs" in listed and "forbid: " in listed
    assert "Lifted" in await client.command(f"/lift {listed.split('`')[1]}")
    await client.command("/compact")
    assert len(provider.requests) == 4


FILES = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
READ, EDIT = call("read_file", path="f"), call("edit_file", path="f", old="mine", new="ours")


@pytest.mark.parametrize("write", [EDIT, call("write_file", path="f", content="one\nours\n")])
async def test_unsaved_text_is_read_saved_before_a_write_and_left_by_an_undo(luff, editor, workspace, write):
    (file := workspace / "f").write_bytes(b"one\r\n")
    provider = luff.script([READ, write, "Done."])
    client = await editor(files=FILES)
    client.buffers["f"] = "one\nmine\n"
    turn = client.prompt("go")
    asked, _, answer = await client.questions.get()
    assert "mine" in asked.content[0].old_text and file.read_bytes() == b"one\r\n"
    answer.set_result("allow")
    await turn
    assert "2\tmine\n[This is unsaved text" in last(provider.requests[1]) and file.read_bytes() == b"one\r\nours\r\n"
    await client.command("/undo", "Undo")
    assert file.read_bytes() == b"one\r\nmine\r\n"


async def test_a_write_is_refused_if_unsaved_text_is_unread_or_cannot_be_saved(luff, editor, workspace):
    (file := workspace / "f").write_text("mine\n")

    def type_more(request):
        client.buffers["f"] += "more\n"
        return EDIT

    provider = luff.script([EDIT, READ, type_more, READ, EDIT, "Done."])
    client = await editor("--approval-mode", "auto_edit", files=FILES)
    client.buffers["f"], client.saves = "mine\ntyped\n", False
    await client.prompt("go")
    assert all("you have not read" in last(provider.requests[step]) for step in (1, 3))
    assert "Ask the user to save" in last(provider.requests[5]) and file.read_text() == "mine\n"


async def test_unsaved_text_is_not_saved_over_a_later_change_on_disk(luff, editor, workspace):
    (file := workspace / "f").write_text("old\n")
    provider = luff.script([READ, call("shell", command="echo formatted > f"), READ, EDIT, "Done."])
    client = await editor("--approval-mode", "yolo", files=FILES)
    client.buffers["f"] = "mine\n"
    await client.prompt("go")
    assert "save the file or to reload it" in last(provider.requests[4]) and file.read_text() == "formatted\n"


async def test_text_that_the_editor_has_yet_to_reload_is_not_taken_for_unsaved(luff, editor, workspace):
    (file := workspace / "f").write_text("old\n")
    provider = luff.script([READ, EDIT, READ, call("edit_file", path="f", old="ours", new="theirs"), "Done."])
    client = await editor("--approval-mode", "auto_edit", files=FILES)
    client.buffers["f"] = "mine\n"  # It never reloads.
    await client.prompt("go")
    assert last(provider.requests[3]) == "1\tours" and file.read_text() == "theirs\n"


async def test_the_editor_is_asked_only_for_text_that_may_be_read_and_the_disk_stands_in(luff, editor, workspace):
    names = ["closed", ".env", "latin", "failing"]
    for name in names:
        (workspace / name).write_bytes(b"saved caf\xe9 cr\xe8me" if name == "latin" else b"saved")
    provider = luff.script([*(call("read_file", path=name) for name in names), "Done."])
    client = await editor("--deny", "read_file(closed)", files=FILES)
    client.buffers = dict.fromkeys(names, "in the buffer") | {"failing": acp.RequestError.internal_error()}
    turn = client.prompt("go")
    await client.answer("Deny")
    await turn
    assert client.asked_for == ["failing"] and "in the buffer" not in everything(provider.requests[-1])
    assert last(provider.requests[-1]) == "1\tsaved"
