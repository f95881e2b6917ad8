"""The page's own routes, and what the page needs of a session."""

from projects import fill
from support import last

from luff.testing import Gate


async def test_they_need_the_token_keep_closed_files_closed_and_keep_attachments_through_an_edit(server, workspace):
    fill(workspace, {"open.txt": "OPEN", "closed.txt": "CLOSED"})
    api = await server([[gate := Gate(), "One."], "Two."], "--deny", "read_file(closed.txt)")
    session = await api.begin()
    await gate.reached()
    for method, path in (("GET", "page/setup"), ("POST", "page/stream"), ("GET", f"page/{session}/timeline")):
        assert (await api.request(method, path, token=None))[0] == 401
    assert (await api.request("GET", f"page/{session}/outputs/no-such-call"))[0] == 404

    messages = f"page/{session}/messages"
    refusals = [{"text": "@closed.txt"}, {"text": "see", "files": [{"name": "a", "data": "not base64"}]}]
    for refused in refusals:
        status, body = await api.request("POST", messages, {"id": "m", **refused})
        assert (status, body["detail"].startswith("Cannot attach")) == (422, True)
    await api.ok("POST", messages, {"id": "m", "text": "see @open.txt", "when": "later"})
    await api.ok("PATCH", f"{messages}/m", {"text": "read it", "was": "see @open.txt"})
    stale = {"text": "lost", "expect_text": "see @open.txt"}
    assert (await api.request("PATCH", f"{session}/messages/m", stale))[0] == 409
    gate.open()
    await api.until(session, "turn.ended", answer="Two.")
    assert [text in last(api.provider.requests[1]) for text in ("read it", "OPEN", "lost")] == [True, True, False]


async def test_the_stream_opens_a_session_afresh_after_a_strange_seq_and_names_one_that_is_gone(server):
    api = await server(["Hello."])
    session = await api.begin(id="a")
    await api.until(session, "turn.ended")
    watches = [{"key": "there", "session": "a", "after": 10**6}, {"key": "gone", "session": "b"}]
    first = {}
    async with api.stream("POST", "page/stream", {"watches": watches}) as frames:
        while len(first) < 3:
            frame = await anext(frames)
            first.setdefault(frame["key"], frame)
    assert (first["gone"]["gone"], first[None]["needing"], first["there"]["first"]) == (True, [], 1)
    assert [it["html"] for it in first["there"]["events"] if it["type"] == "reply.finished"] == ["<p>Hello.</p>\n"]
