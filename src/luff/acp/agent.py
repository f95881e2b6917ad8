"""The methods that an editor calls."""

import asyncio
import contextlib
import datetime
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from msgspec.structs import replace

from luff.acp.config import ConfigOptions, modes_of, set_option
from luff.acp.content import message_of, servers_of
from luff.acp.conversation import Conversation
from luff.acp.files import EditorFiles
from luff.agent import Agent
from luff.core.summary import Summary
from luff.errors import LuffError, NotFoundError, UsageError
from luff.options import AgentOptions, Role, leave_open
from luff.session import Session
from luff.settings.project import checked_folder
from luff.store import Store
from luff.tools.buffers import Buffers
from luff.version import VERSION

PAGE = 100
_NOT_FOUND, _INVALID_PARAMETERS, _INTERNAL_ERROR = -32002, -32602, -32603
_STOPS = {
    None: "end_turn",
    "cancelled": "cancelled",
    "withdrawn": "cancelled",
    "max_steps": "max_turn_requests",
    "max_tokens": "max_tokens",
    "refused": "refusal",
}


class EditorAgent:
    """Each session has an `Agent` of its own, since the editor names a folder and MCP servers for each."""

    def __init__(self, store: Store, options_for: Callable[[Path, Callable[[str], None]], AgentOptions]) -> None:
        self._store, self._options_for = store, options_for
        self._open: dict[str, tuple[Conversation, Agent]] = {}
        self._client: Client
        self._file_system = schema.FileSystemCapabilities()  # what the editor offers

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._open)))

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        if client_capabilities and client_capabilities.fs:
            self._file_system = client_capabilities.fs
        steering = {"steering": {"supported": True}}
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "close": {}, "resume": {}, "title": {}, "delete": {}},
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
        return schema.NewSessionResponse(session_id=conversation.state.summary.id, **_settings_of(conversation))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        return schema.LoadSessionResponse(**_settings_of(await self._start(session_id, cwd, mcp_servers, replay=True)))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: list[object] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        await self.close_session(session_id)
        return schema.ResumeSessionResponse(**_settings_of(await self._start(session_id, cwd, mcp_servers)))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        start = int(cursor) if cursor and cursor.isdecimal() else 0
        folder = Path(cwd).resolve() if cwd else None
        with _explained():
            async with self._agent_for_the_store(folder) as agent:
                found = await agent.sessions(
                    limit=PAGE + 1, offset=start, everywhere=folder is None, urgent_first=False
                )
        # The protocol asks for those of the very folder, and not of its whole project.
        sessions = [
            _info_of(listed.summary)
            for listed in found[:PAGE]
            if listed.summary.title and folder in (None, Path(listed.summary.workspace))
        ]
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=str(start + PAGE) if found[PAGE:] else None)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if opened := self._open.pop(session_id, None):
            conversation, agent = opened
            await agent.close()
            await conversation.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option(config_id="mode", session_id=session_id, value=mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _explained():
            conversation = self._conversation(session_id)
            await set_option(conversation.session, config_id, value)
            await conversation.catch_up()
        return schema.SetSessionConfigOptionResponse(config_options=conversation.config_options)

    async def set_session_title(self, session_id: str, title: str, **_: Any) -> schema.SetSessionTitleResponse:
        with _explained():
            async with self._stored(session_id) as session:
                await session.rename(title)
                stored = (await session.summary()).title
            if session_id in self._open:
                await self._conversation(session_id).catch_up()
        return schema.SetSessionTitleResponse(title=stored)

    async def delete_session(self, session_id: str, **_: Any) -> None:
        """One that is gone already is no error."""
        await self.close_session(session_id)
        with _explained(), contextlib.suppress(NotFoundError):
            async with self._stored(session_id) as session:
                await session.delete()

    async def prompt(self, session_id: str, prompt: list[object], **_: Any) -> schema.PromptResponse:
        with _explained():
            conversation = self._conversation(session_id)
            try:
                result = await conversation.prompt(*message_of(prompt, conversation.workspace))
            except NotFoundError:
                if session_id in self._open:
                    raise
                return schema.PromptResponse(stop_reason="cancelled")  # The session was deleted meanwhile.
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

    @contextlib.asynccontextmanager
    async def _stored(self, id: str) -> AsyncIterator[Session]:
        """A session for a command that runs nothing. It need not be open here, and its folder may be gone."""
        async with self._agent_for_the_store() as agent:
            yield await agent.session(id)

    def _agent_for_the_store(self, folder: Path | None = None) -> Agent:
        """It runs nothing, so it reads no settings of the `folder`."""
        options = self._options_for(Path.cwd(), lambda notice: None)
        options = replace(options, role=Role.EDITOR, workspace=folder or options.workspace)
        return Agent.of(options, self._store)

    async def _start(
        self, id: str | None, cwd: str, servers: list[object] | None, *, replay: bool = False
    ) -> Conversation:
        notices: list[str] = []
        files = EditorFiles(self._client, self._file_system)
        buffers = Buffers(files) if self._file_system.read_text_file else None
        with _explained():
            stored = await self._store.summary(id) if id else None
            options = self._options_for(checked_folder(Path(stored.workspace if stored else cwd)), notices.append)
            settings = replace(options.settings, mcp_servers=options.settings.mcp_servers | dict(servers_of(servers)))
            options = replace(
                options, role=Role.EDITOR, settings=settings, interactive=True, on_question=leave_open, buffers=buffers
            )
            agent = Agent.of(options, self._store)
            try:
                session = await agent.session(id or None)
                files.session_id = session.id
                offered = ConfigOptions(agent.models.catalogue.known_models())
                conversation = Conversation(self._client, session, await session.workspace(), offered, notices)
                await conversation.open(replay=replay)
            except BaseException:
                await agent.close()
                raise
        self._open[session.id] = conversation, agent
        return conversation


def _info_of(summary: Summary) -> schema.SessionInfo:
    updated = datetime.datetime.fromtimestamp(summary.updated, datetime.UTC).isoformat()
    return schema.SessionInfo(session_id=summary.id, cwd=summary.workspace, title=summary.title, updated_at=updated)


def _settings_of(conversation: Conversation) -> dict[str, Any]:
    """The fields of each response that opens a session."""
    return {"modes": modes_of(conversation.state.summary.config), "config_options": conversation.config_options}


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and few show its data."""
    try:
        yield
    except LuffError as error:
        raise RequestError(_code_for(error), str(error)) from None


def _code_for(error: LuffError) -> int:
    if isinstance(error, NotFoundError):
        return _NOT_FOUND
    return _INVALID_PARAMETERS if isinstance(error, UsageError) else _INTERNAL_ERROR
