"""The page's own routes."""

import asyncio
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from msgspec.structs import replace
from pydantic import Field

from luff.core import attached
from luff.core.effort import LEVELS
from luff.core.events import ApprovalMode, strictest
from luff.presentation import timeline, window
from luff.server.deps import Body, Locked, NoContent, TheAgent, TheServer, TheSession, open_session
from luff.server.for_page import composing, history, meanings, models, outputs, stream
from luff.server.for_page.outline import Outlines
from luff.server.replies import reply
from luff.server.replies import stream as event_stream
from luff.settings import files

router = APIRouter(prefix="/page", route_class=Locked)


async def _outlines(request: Request) -> Outlines:
    outlines: Outlines = request.app.state.outlines
    return outlines


TheOutlines = Annotated[Outlines, Depends(_outlines)]
Seq = Annotated[int, Query(ge=0, lt=2**62)]


class Watches(Body):
    watches: Annotated[list[stream.Watch], Field(max_length=500)]


class Rules(Body):
    rules: Annotated[list[str], Field(min_length=1, max_length=100)]
    in_project: bool = False


@router.get("/setup")
async def get_setup(server: TheServer, agent: TheAgent) -> Response:
    """What the composer offers before there is a session."""
    settings, widest = server.options.settings, server.widest_mode
    return reply(
        {
            "agents": [{"id": name, "description": it.description} for name, it in settings.agents.items()],
            "modes": [mode for mode in get_args(ApprovalMode) if strictest(mode, widest) == mode],
            "model": await models.usual(agent),
            "efforts": LEVELS,
            "commands": composing.shared_commands(),
            "has_worktrees": not server.has_workers,
            "workspace": str(server.options.workspace),
        }
    )


@router.post("/stream")
async def stream_news(agent: TheAgent, outlines: TheOutlines, body: Watches) -> Response:
    return event_stream(stream.frames(agent, outlines, body.watches))


@router.get("/paths")
async def suggest_paths(
    agent: TheAgent, typed: Annotated[str, Query(max_length=200)] = "", session: str | None = None
) -> Response:
    root = (await (await open_session(agent, session)).workspace()).root if session else agent.options.workspace
    return reply(await asyncio.to_thread(composing.suggested_paths, root, typed))


@router.get("/prompts")
async def list_prompts(agent: TheAgent, session: str | None = None) -> Response:
    return reply(await (await open_session(agent, session)).commands() if session else agent.commands())


@router.get("/models")
async def offer_models(agent: TheAgent, outlines: TheOutlines, session: str | None = None) -> Response:
    outline = await outlines.of(await open_session(agent, session)) if session else None
    return reply(await models.offers(agent, outline))


@router.get("/models/doubt")
async def doubt_model(
    agent: TheAgent, outlines: TheOutlines, name: Annotated[str, Query(max_length=1000)], session: str | None = None
) -> Response:
    outline = await outlines.of(await open_session(agent, session)) if session else None
    return reply(await models.doubt_about(agent, outline, name))


@router.post("/sessions/{session}/messages")
async def send_draft(session: TheSession, draft: composing.Draft) -> Response:
    if draft.until and not await session.has_shell():
        raise HTTPException(403, "`until` runs a command, and this session's agent has no shell.")
    await composing.send(session, draft)
    return reply({"seq": (await session.summary()).seq})


@router.get("/sessions/{session}/messages/{id}")
async def get_typed_text(session: TheSession, id: str) -> Response:
    receipt = await session.receipt(id)
    return reply({"text": attached.split(receipt.text)[0], "status": receipt.status})


@router.patch("/sessions/{session}/messages/{id}")
async def revise_message(session: TheSession, id: str, revision: composing.Revision) -> Response:
    await composing.revise(session, id, revision)
    return NoContent()


@router.post("/sessions/{session}/permissions")
async def keep_rules(session: TheSession, body: Rules) -> Response:
    """The session gets them in any case, since whoever runs it has read its settings already."""
    for rule in body.rules:
        await session.allow(rule)
    if body.in_project:
        files.add_rules_to_project((await session.workspace()).root, "allow", body.rules)
    return NoContent()


@router.get("/sessions/{session}/rewind")
async def preview_rewind(session: TheSession, turn: str, step: int | None = None, keep_files: bool = False) -> Response:
    """Its messages are as the user typed them."""
    shown = await session.rewind(step, turn=turn, keep_files=keep_files, preview=True)
    left_behind = [attached.split(text)[0] for text in shown.left_behind]
    return reply(replace(shown, prompt=attached.split(shown.prompt)[0], left_behind=left_behind))


@router.get("/sessions/{session}/earlier")
async def get_earlier(
    agent: TheAgent, session: TheSession, before: Seq, steps: Seq, reaching: int | None = None
) -> Response:
    before = min(before, (await session.summary()).seq + 1)
    events = await history.before(agent.store, session.id, before, steps, reaching)
    return reply({"first": events[0].seq if events else 1, "events": await meanings.explained(events)})


@router.get("/sessions/{session}/timeline")
async def get_timeline(session: TheSession, outlines: TheOutlines) -> Response:
    events = list((await outlines.of(session)).state.events)
    return reply(await asyncio.to_thread(timeline.turns_of, events))


@router.get("/sessions/{session}/context")
async def get_context(agent: TheAgent, session: TheSession, outlines: TheOutlines) -> Response:
    outline = await outlines.of(session)
    main = outline.state.main
    size = main.request.window or agent.models.directory.facts(main.route.upcoming).working_window
    return reply({"parts": window.contents(main, size), "refreshes": outline.refreshes})


@router.get("/sessions/{session}/outputs/{call}")
async def get_output(session: TheSession, call: str, whole: bool = False) -> Response:
    path = outputs.file_of((await session.workspace()).outputs, call)
    if whole:
        return FileResponse(path, media_type="application/octet-stream", filename="output.txt")
    text, is_all = await asyncio.to_thread(outputs.end_of, path)
    return reply({"text": text, "is_all": is_all})
