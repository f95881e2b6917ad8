"""The run routes and published agents."""

import asyncio
import json

from support import MARKER, last, posix_only

from luff.testing import Fail, Gate, call

DESK, SHOP = {"token": "desk-token"}, {"token": "shop-token"}
AGENTS = {
    "desk": {"published": True, "prompt": "Be a help desk.", "tools": ["read_file", "write_file"], **DESK},
    "shop": {"published": True, "rateLimit": 2, **SHOP},
    "reviewer": {"tools": ["read_file"], "model": "loopback:careful", "maxSteps": 2},
}


def kinds(frames):
    return [(frame["event_type"], frame["turn"]) for frame in frames]


async def test_a_streamed_run_is_steered_and_can_be_read_again(server):
    api = await server([["Looking.", gate := Gate(), call("list_directory")], "Done."])
    async with api.stream("POST", "agent/run/stream", {"request": "task"}) as stream:
        frames = [await anext(stream) for _ in range(3)]
        trace = f"agent/run/stream/{frames[0]['trace_id']}"
        injected = await api.ok("POST", f"{trace}/steer", {"message": "use tabs"})
        gate.open()
        frames += [frame async for frame in stream]
    assert kinds(frames) == [
        *[("run_started", 0), ("turn_start", 1), ("text_delta", 1), ("tool_call", 1), ("tool_result", 1)],
        *[("steering_received", 1), ("turn_start", 2), ("text_delta", 2), ("complete", 2)],
    ]
    assert injected == {
        "status": "injected",
        "trace_id": frames[0]["trace_id"],
        "steering_id": frames[5]["steering_id"],
    }
    assert (frames[-1]["success"], frames[-1]["answer"], frames[-1]["total_input_tokens"] > 0) == (True, "Done.", True)
    assert MARKER in last(api.provider.requests[1])
    assert await api.frames("GET", trace, headers={"Last-Event-ID": str(frames[3]["_id"])}) == frames[4:]
    statuses = [
        (await api.request("POST", f"{path}/steer", {"message": "x"}))[0]
        for path in (trace, "agent/run/stream/unknown")
    ]
    assert statuses == [409, 404]


async def test_a_run_has_its_session_its_limit_its_agent_and_nobody_to_ask(server, workspace):
    looks = [call("read_file", path=str(n)) for n in range(3)]
    steps = [call("write_file", path="f", content=""), "Denied.", *looks, Fail(400, "No good")]
    api = await server(steps, settings={"agents": AGENTS})
    first = await api.ok("POST", "agent/run", {"request": "write", "session_id": "mine"})
    assert (first["success"], first["total_turns"], "nobody to ask" in first["error"], (workspace / "f").exists()) == (
        False,
        2,
        True,
        False,
    )
    second = await api.ok("POST", "agent/run", {"request": "read", "session_id": "mine", "max_turns": 1})
    assert (second["success"], "limit of 1 " in second["error"], "Denied." in json.dumps(api.provider.requests[2])) == (
        False,
        True,
        True,
    )
    third = await api.ok("POST", "agent/run", {"request": "review", "agent_id": "reviewer", "max_turns": 99})
    request = api.provider.requests[-1]
    assert (third["total_turns"], request["model"], len(request["tools"])) == (2, "careful", 3)
    assert (await api.request("POST", "agent/run", {"request": "x", "session_id": "mine", "agent_id": "reviewer"}))[
        0
    ] == 409
    assert kinds(await api.frames("POST", "agent/run/stream", {"request": "fail"}))[-2:] == [
        ("error", 1),
        ("complete", 1),
    ]


async def test_a_second_run_in_a_session_waits_for_its_own_turn(server):
    api = await server([[gate := Gate(), "one"], "two"])
    session = await api.begin()
    async with api.stream("POST", "agent/run/stream", {"request": "next", "session_id": session[9:]}) as stream:
        gate.open()
        assert [frame["text"] async for frame in stream if "text" in frame] == ["two"]


async def test_a_published_agent_keeps_to_its_own_token_sessions_turns_and_workspace(server, workspace, luff):
    (workspace / "AGENTS.md").write_text("the owner's notes")
    steps = [
        [
            call("write_file", path="note", content="mine"),
            call("read_file", path=str(workspace / "AGENTS.md")),
            gate := Gate(),
        ],
        "Stored.",
        call("read_file", path="note"),
        "Not there.",
    ]
    api = await server(steps, "--approval-mode", "auto_edit", settings={"agents": AGENTS})
    async with api.stream("POST", "published/desk/chat", {"request": "hi"}, **DESK) as stream:
        started = await anext(stream)
        trace, session = started["trace_id"], started["session_id"]
        for method, path, body, who, status in [
            ("GET", "published/desk", None, DESK, 200),
            ("GET", "published/desk", None, SHOP, 401),
            ("GET", "published/reviewer", None, {}, 404),
            ("GET", f"sessions/{session}", None, DESK, 401),
            ("POST", "agent/run", {"request": "x"}, DESK, 401),
            ("POST", "published/desk/chat", {"request": "x", "session_id": "of-my-choosing"}, DESK, 404),
            ("POST", "published/shop/chat", {"request": "x", "session_id": session}, SHOP, 404),
            ("POST", f"published/shop/chat/{trace}/steer", {"message": "x"}, SHOP, 404),
            ("POST", f"agent/run/stream/{trace}/steer", {"message": "x"}, {}, 404),
            ("POST", "published/shop/chat/sync", {"request": "a third in one minute"}, SHOP, 429),
        ]:
            assert (await api.request(method, path, body, **who))[0] == status, path
        gate.open()
        results = [frame["tool_result"] async for frame in stream if "tool_result" in frame]
    assert (results[0].startswith("Created"), "outside the workspace" in results[1], min(len(trace), len(session))) == (
        True,
        True,
        32,
    )
    assert (await api.request("POST", f"published/desk/chat/{trace}/steer", {"message": "x"}, **DESK))[0] == 409
    await api.ok("POST", "published/desk/chat/sync", {"request": "another caller"}, **DESK)
    sent = json.dumps(api.provider.requests[-1])
    assert ["note does not exist" in sent, "help desk" in sent, "owner's notes" in sent, '"shell"' in sent] == [
        True,
        True,
        False,
        False,
    ]
    assert (await api.ok("GET", "sessions"), (await luff("sessions", "--all", "-o", "json")).json) == ([], [])


async def test_a_published_agent_asks_nobody_and_tells_nothing_of_the_server(server):
    api = await server(
        [call("write_file", path="f", content=""), Fail(401, "Bad key for acme-corp")], settings={"agents": AGENTS}
    )
    frames = await api.frames("POST", "published/desk/chat", {"request": "hi"}, **DESK)
    assert ("ask_user" in json.dumps(frames), "acme" in json.dumps(frames), frames[-1]["success"]) == (
        False,
        False,
        False,
    )
    assert "nobody to ask" in last(api.provider.requests[1])


async def test_runs_that_race_through_two_servers_each_get_a_turn(server):
    first = await server([lambda request: last(request).split("\n")[0]] * 12)
    servers = first, await server(None)
    for round in range(6):
        bodies = [{"request": f"Q{number}", "session_id": f"s{round}"} for number in (0, 1)]
        outcomes = await asyncio.gather(
            *(api.ok("POST", "agent/run", body) for api, body in zip(servers, bodies, strict=True))
        )
        assert [outcome["answer"] for outcome in outcomes] == ["Q0", "Q1"]


@posix_only
async def test_a_run_that_has_nobody_to_ask_still_has_none_after_a_handover(server):
    first = await server([[gate := Gate(), call("write_file", path="f", content="")], "Denied."])
    second = await server(None)
    waiting = asyncio.create_task(first.request("POST", "agent/run", {"request": "task", "session_id": "s"}))
    await gate.reached()
    first.process.terminate()
    status, problem = await waiting
    gate.open()
    assert (status, "session s" in problem["detail"], (await second.until("sessions/s", "turn.ended"))["answer"]) == (
        503,
        True,
        "Denied.",
    )


async def test_a_field_that_cannot_be_honoured_is_refused(server):
    api = await server(["done"])
    for field in ({"allowed_tools": ["read_file"]}, {"allowed_tools": []}, {"skills": ["a"]}, {"model_name": "m"}):
        status, body = await api.request("POST", "agent/run", {"request": "go"} | field)
        assert status == 422 and f"cannot honour {next(iter(field))!r}" in body["detail"]
    assert api.provider.requests == []
    assert (await api.ok("POST", "agent/run", {"request": "go", "allowed_tools": None, "uploaded_files": []}))[
        "success"
    ]
