"""Titles, search and paging, on both stores."""

import pytest
from support import Gate, leave_open

import luff
from luff.core import attached
from luff.testing import call


@pytest.fixture
async def agent(start, location):
    rig = await start(["ok"] * 9, store=location)
    texts = {
        "german": ["Größe prüfen", "and [the] 100% a_b ^\\ \0 case"],
        "files": [attached.joined("look at this", [("a.txt", "haystack")])],
        "chinese": ["修复登录"],
    }
    for id, said in texts.items():
        session = await rig.agent.new_session(id)
        for text in said:
            await session.run(text)
    return rig.agent


async def found(agent, *arguments, **options):
    return [each.summary.id for each in await agent.sessions(*arguments, **options) if each.summary.title]


async def test_every_word_must_be_in_the_title_or_in_what_the_user_typed(agent):
    expected = {
        "gRÖße CASE": ["german"],
        "[the] 100% a_b ^\\": ["german"],
        "登录": ["chinese"],
        "look": ["files"],
        **{text: [] for text in ("haystack", "look größe", "a%e", "a?b", "l*k", ".*", "origin", "'; --")},
    }
    assert {text: await found(agent, text) for text in expected} == expected
    with pytest.raises(luff.UsageError, match="10 words"):
        await agent.sessions("a " * 11)


async def test_a_new_title_is_searched_and_outlasts_later_messages(agent):
    session = await agent.session("files")
    await session.rename("  Billing\nrework ")
    await session.run("more")
    assert (await session.summary()).title == "Billing rework" and await found(agent, "billing") == ["files"]
    with pytest.raises(luff.UsageError):
        await session.rename(" ")


async def test_pages_follow_each_other_with_the_urgent_first(start, agent, location):
    asking = await start([call("risky", name="a")], store=location, on_question=leave_open)
    await asking.session.send("asks")
    await asking.until("question.asked")
    running = await start([gate := Gate()], store=location)
    await running.session.send("runs")
    await gate.reached()
    await (await agent.session("german")).run("latest")
    pages = [id for offset in range(0, 8, 2) for id in await found(agent, limit=2, offset=offset)]
    assert pages == [asking.session.id, running.session.id, "german", "chinese", "files"]
    assert [question.name for question in await (await agent.session(asking.session.id)).questions()] == ["risky"]


async def test_the_shell_and_the_routes_search_page_and_rename(luff, server):
    served = await server(["ok"] * 3)
    for text in ("red apple", "green apple", "pear"):
        await luff("-p", text)
    await luff("sessions", "rename", "ripe", "apple")
    rows = (await luff("sessions", "--search", "apple", "--limit", "2", "--offset", "1", "-o", "json")).json
    assert [row["title"] for row in rows] == ["green apple", "red apple"]
    await served.ok("POST", f"sessions/{rows[0]['id']}/title", {"title": "lime"})
    assert [row["title"] for row in await served.ok("GET", "sessions?search=green&order=urgent")] == ["lime"]
