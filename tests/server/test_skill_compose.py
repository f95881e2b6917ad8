"""The run routes, used as Skill Compose's own front end uses them."""

import uuid

import aiohttp
import pytest
from support import SPENT, THROTTLED, Gate, everything

from luff.server.front_end import BEGINS_AGAIN
from luff.testing import call

AGENTS = {
    name: {"published": True, "token": f"{name}-token", "skillCompose": name != "plain"} for name in ("a", "b", "plain")
}
ON = {"server": {"skillCompose": True}, "agents": AGENTS}


async def turn(served, text, path="agent/run/stream", session="s", token=None, **more):
    options = {"token": token} if token else {}
    async with served.stream("POST", path, {"request": text, "session_id": session, **more}, **options) as frames:
        return [frame async for frame in frames]


def said(frames):
    return "".join(frame["text"] for frame in frames if frame["event_type"] == "text_delta")


async def ending_of(served, session):
    async with served.stream("GET", f"sessions/{session}/events") as events:
        return await anext(event["outcome"] async for event in events if event["type"] == "turn.ended")


@pytest.mark.parametrize("is_on", [True, False])
async def test_dropping_the_stream_is_a_stop_only_under_the_setting(server, workspace, is_on):
    steps = [["Writing.", gate := Gate(), call("write_file", path="a", content="")], "Done."]
    served = await server(steps, "--approval-mode", "auto_edit", settings=ON if is_on else {})
    async with served.stream("POST", "agent/run/stream", {"request": "go", "session_id": "s"}) as frames:
        await anext(frame async for frame in frames if frame["event_type"] == "text_delta")
    if not is_on:
        gate.open()
    assert (await ending_of(served, "s"), (workspace / "a").exists()) == (
        "cancelled" if is_on else "completed",
        not is_on,
    )


async def test_a_question_ends_the_stream_and_the_next_request_answers_it(server, workspace):
    steps = [call("ask_user", question="Which?"), *[call("write_file", path="a", content="")] * 2, "Written."]
    served = await server(steps, settings=ON)
    for text in ("go", "the blue one", "hold on"):
        assert [frame["event_type"] for frame in await turn(served, text)][-2:] == ["ask_user", "complete"]
    assert (await turn(served, "allow"))[-1]["answer"] == "Written." and (workspace / "a").exists()
    assert all(text in everything(served.provider.requests[-1]) for text in ("the blue one", "hold on"))


async def test_an_allow_is_never_for_a_question_that_the_caller_was_not_shown(server, workspace):
    served = await server([*(call("write_file", path=name, content="") for name in "ab"), "Done."], settings=ON)
    shown = (await turn(served, "go"))[-2]["prompt_id"]
    await served.ok("POST", f"sessions/s/questions/{shown}", {"answer": "deny"})
    async with served.stream("GET", "sessions/s/events") as events:
        await anext(event async for event in events if event["type"] == "question.asked" and event["id"] != shown)
    assert (await turn(served, "allow"))[-2]["event_type"] == "ask_user" and not (workspace / "b").exists()


async def test_an_outage_is_a_question_that_comes_again_until_it_is_answered(server):
    served = await server([SPENT], settings=ON)
    for text in ("go", "hello?"):
        assert "stop" in (await turn(served, text))[-2]["options"]
    assert (await turn(served, "stop"))[-1]["success"] is False


@pytest.mark.parametrize(
    ("again", "shown"),
    [(["Half", " a reply, whole."], "Half a reply, whole."), (["Other."], f"Half a{BEGINS_AGAIN}Other.")],
)
async def test_a_reply_that_is_asked_for_again_is_not_shown_twice(server, again, shown):
    served = await server([["Half a", THROTTLED], again], settings=ON)
    assert said(await turn(served, "go")) == shown


async def test_a_published_page_has_its_own_session_history_and_uploads_and_no_one_elses(server):
    served = await server([call("read_file", path="uploads/notes.txt"), "Read.", "Other agent."], settings=ON)
    mine, form = str(uuid.uuid4()), aiohttp.FormData()
    form.add_field("file", b"THE-NOTES", filename="notes.txt")
    uploaded = await served.ok("POST", "files/upload", token="a-token", data=form)
    frames = await turn(served, "read it", "published/a/chat", mine, "a-token", uploaded_files=[uploaded])
    assert frames[0]["session_id"] == mine and "THE-NOTES" in str(frames)
    history = await served.ok("GET", f"published/a/sessions/{mine}", token="a-token")
    assert [each["role"] for each in history["messages"]] == ["user", "assistant"] * 2
    assert history["messages"][0]["content"] == "read it"

    await turn(served, "hello", "published/b/chat", mine, "b-token")
    assert "read it" not in everything(served.provider.requests[-1])
    assert (await served.ok("GET", "published/sessions/list?agent_id=a", token="a-token"))["sessions"] == []
    stolen = [{"file_id": "../token", "path": "/etc/hostname"}]
    refused = [
        ("GET", f"published/a/sessions/{uuid.uuid4()}", None, "a-token", 404),
        ("GET", f"published/a/sessions/{mine}", None, "b-token", 401),
        ("GET", f"published/sessions/{mine}/detail", None, "a-token", 401),
        ("POST", "published/a/chat", {"request": "x", "session_id": "guessable"}, "a-token", 422),
        ("POST", "published/a/chat", {"request": "x", "uploaded_files": stolen}, "a-token", 404),
        ("POST", "published/plain/chat", {"request": "x", "session_id": mine}, "plain-token", 404),
        ("DELETE", f"files/{uploaded['file_id']}", None, "wrong", 401),
    ]
    for method, path, body, token, status in refused:
        assert (await served.request(method, path, body, token=token))[0] == status, path


async def test_an_upload_to_a_projects_session_stays_out_of_the_project(server, workspace):
    served = await server(
        [lambda request: call("read_file", path=everything(request).split("uploaded to ")[1].split()[0]), "Read."]
    )
    form = aiohttp.FormData()
    form.add_field("file", b"THE-NOTES", filename="notes.txt")
    uploaded = await served.ok("POST", "files/upload", data=form)
    assert "THE-NOTES" in str(await turn(served, "read it", uploaded_files=[uploaded])) and not [*workspace.iterdir()]
    assert len((await served.ok("GET", "published/sessions/s/detail"))["messages"]) == 4
