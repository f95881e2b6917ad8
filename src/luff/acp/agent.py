"""The methods that an editor calls."""

import asyncio
import contextlib
import dataclasses
import datetime
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from msgspec.structs import replace

from luff.acp.content import message_of, servers_of
from luff.acp.conversation import Conversation
from luff.agent import Agent
from luff.core.events import ApprovalMode
from luff.errors import LuffError, NotFoundError, UsageError
from luff.options import AgentOptions, Role, leave_open
from luff.settings.project import checked_folder
from luff.store import Store
from luff.version import VERSION

PAGE = 100
_MODES = {
    "default": ("Ask", "Asks before it changes a file or runs a command"),
    "auto_edit": ("Edit", "Changes files, and asks before it runs a command"),
    "plan": ("Plan", "Only reads, until you approve its plan"),
    "yolo": ("Never ask", "Runs whatever no deny rule forbids"),
}
_STOPS = {
    None: "end_turn",
    "cancelled": "cancelled",
    "withdrawn": "cancelled",
    "max_steps": "max_turn_requests",
    "max_tokens": "max_tokens",
}


class EditorAgent:
    """Each session has an `Agent` of its own, since the editor names a folder and MCP servers for each."""

    def __init__(self, store: Store, options_for: Callable[[Path, Callable[[str], None]], AgentOptions]) -> None:
        self._store, self._options_for = store, options_for
        self._open: dict[str, tuple[Conversation, Agent]] = {}
        self._client: Client

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._open)))

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        steering = {"steering": {"supported": True}}
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "close": {}},
            "_meta": steering,
        }
        about = {"name": "luff", "title": "Luff", "version": VERSION}
        return schema.InitializeResponse.model_validate(
            {
                "protocolVersion": PROTOCOL_VERSION,
                "agentCapabilities": capabilities,
                "agentInfo": about,
                "authMethods": [],
                "_meta": steering,
            }
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        conversation = await self._start(None, cwd, mcp_servers)
        return schema.NewSessionResponse(session_id=conversation.state.summary.id, modes=_modes(conversation))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        return schema.LoadSessionResponse(modes=_modes(await self._start(session_id, cwd, mcp_servers)))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _explained():
            start = int(cursor) if cursor and cursor.isdecimal() else 0
            found = await self._store.summaries(cwd and str(Path(cwd).resolve()), start + PAGE + 1)
        sessions = [
            schema.SessionInfo(
                session_id=it.id,
                cwd=it.workspace,
                title=it.title,
                updated_at=datetime.datetime.fromtimestamp(it.updated, datetime.UTC).isoformat(),
            )
            for it in found[start : start + PAGE]
            if it.title
        ]
        return schema.ListSessionsResponse(
            sessions=sessions, next_cursor=str(start + PAGE) if found[start + PAGE :] else None
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        if opened := self._open.pop(session_id, None):
            conversation, agent = opened
            await agent.close()
            await conversation.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _explained():
            await self._conversation(session_id).session.set_mode(cast(ApprovalMode, mode_id))

    async def prompt(self, session_id: str, prompt: list[object], **_: Any) -> schema.PromptResponse:
        with _explained():
            conversation = self._conversation(session_id)
            result = await conversation.prompt(*message_of(prompt, conversation.workspace))
            if result.reason not in _STOPS:
                raise LuffError(result.error or f"The turn failed: {result.reason}.")
        return schema.PromptResponse.model_validate({"stopReason": _STOPS[result.reason]})

    async def cancel(self, session_id: str, **_: Any) -> None:
        with contextlib.suppress(LuffError):
            await self._conversation(session_id).cancel()

    async def ext_method(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method != "session/steering":
            raise RequestError.method_not_found(f"_{method}")
        request = schema.PromptRequest.model_validate(params)
        match request.field_meta:
            case {"steering": {"idleBehavior": "promptRequired"}}:
                may_start = False
            case _:
                may_start = True
        with _explained():
            conversation = self._conversation(request.session_id)
            text, images = message_of(request.prompt, conversation.workspace)
            return {"outcome": await conversation.steer(text, images, may_start=may_start)}

    def _conversation(self, id: str) -> Conversation:
        if id not in self._open:
            raise NotFoundError(f"Session {id!r} is not open here. Load it first.")
        return self._open[id][0]

    async def _start(self, id: str | None, cwd: str, servers: list[object] | None) -> Conversation:
        notices: list[str] = []
        with _explained():
            stored = await self._store.summary(id) if id else None
            options = self._options_for(checked_folder(Path(stored.workspace if stored else cwd)), notices.append)
            settings = replace(options.settings, mcp_servers=options.settings.mcp_servers | dict(servers_of(servers)))
            options = dataclasses.replace(
                options, role=Role.EDITOR, settings=settings, interactive=True, on_question=leave_open
            )
            agent = Agent.of(options, self._store)
            try:
                session = await agent.session(id or None)
                conversation = Conversation(self._client, session, await session.workspace(), notices)
                await conversation.open()
            except BaseException:
                await agent.close()
                raise
        self._open[session.id] = conversation, agent
        return conversation


def _modes(conversation: Conversation) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=id, name=name, description=text) for id, (name, text) in _MODES.items()]
    return schema.SessionModeState(
        current_mode_id=conversation.state.summary.config.approval_mode, available_modes=modes
    )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and few show its data."""
    try:
        yield
    except LuffError as error:
        code = -32002 if isinstance(error, NotFoundError) else -32602 if isinstance(error, UsageError) else -32603
        raise RequestError(code, str(error)) from None
