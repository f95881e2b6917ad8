"""In the bridge: a connection to each server, on the official SDK.

A connection outlives the server's sessions. When a restarted server has forgotten one, another is opened. A request is
sent again only if it is certain that the server never took it on.
"""

import asyncio
import contextlib
import contextvars
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mcp
import msgspec
from mcp import types

from luff.core.conversation import storable
from luff.core.text import one_line
from luff.settings.schema import McpServer
from luff.tools.mcp import contents, forms, oauth
from luff.tools.mcp.listings import Lister
from luff.tools.mcp.messages import (
    Answer,
    Ask,
    Call,
    Cancel,
    Connect,
    Down,
    Listed,
    Progress,
    Report,
    Request,
    Result,
    Withdraw,
)
from luff.tools.mcp.transport import Transport
from luff.version import VERSION

CONNECT_SECONDS = 120  # The first run of `npx` or `uvx` downloads the server.
PROBE_SECONDS = 15  # for a ping, and for the guess that a server has the older transport
FETCH_SECONDS = 30  # for a prompt or a resource, which the user waits for
QUIET_SECONDS = 1.0  # between two listings, and two reports of progress

_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


async def serve(requests: asyncio.Queue[Request | None], report: Callable[[Report], None]) -> None:
    connections, tasks = dict[str, _Connection](), dict[str | int, asyncio.Task[None]]()
    questions = _Questions(report)
    while request := await requests.get():
        match request:
            case Connect(key):
                connections[key] = _Connection(request, report, questions)
                tasks[key] = asyncio.create_task(connections[key].hold())
            case Call(id):
                tasks[id] = asyncio.create_task(connections[request.key].call(request))
            case Cancel(id) if id in tasks:
                tasks[id].cancel()
            case Answer():
                questions.take(request)
        tasks = {name: task for name, task in tasks.items() if not task.done()}
    for connection in connections.values():
        connection.end("Luff has left")
    await asyncio.gather(*tasks.values(), return_exceptions=True)


class _Questions:
    def __init__(self, report: Callable[[Report], None]) -> None:
        self._report, self._ids = report, itertools.count()
        self._open: dict[int, asyncio.Future[Answer]] = {}

    async def ask(self, calls: tuple[int, ...], text: str, options: Sequence[str], *, takes_text: bool) -> str:
        id = next(self._ids)
        self._open[id] = asyncio.get_running_loop().create_future()
        waiting = self._open[id]
        self._report(Ask(id, calls, storable(text), tuple(map(storable, options)), takes_text))
        try:
            answer = await waiting
        finally:
            del self._open[id]
            if waiting.cancelled():  # The server has stopped waiting.
                self._report(Withdraw(id))
        if answer.action != "accept":
            raise forms.NoAnswerError(answer.action)
        return answer.text

    def take(self, answer: Answer) -> None:
        if (waiting := self._open.get(answer.question)) and not waiting.done():
            waiting.set_result(answer)


class _Flight:
    """A request on its way. Its time does not run while the server waits for the user."""

    def __init__(self, call: Call, limit: asyncio.Timeout, seconds: float) -> None:
        self.call, self._limit, self._seconds = call, limit, seconds
        self.is_accepted = self.is_over = False
        self._open_forms = 0

    @contextlib.contextmanager
    def waiting_for_the_user(self) -> Iterator[None]:
        self._count_forms(1)
        try:
            yield
        finally:
            self._count_forms(-1)

    def _count_forms(self, change: int) -> None:
        self._open_forms += change
        if not (self.is_over or self._limit.expired()):
            self._limit.reschedule(None if self._open_forms else asyncio.get_running_loop().time() + self._seconds)


# The SDK sends a request, and over HTTP hears what the server asks about it, in the context of the request's sender.
_FLIGHT: contextvars.ContextVar[_Flight | None] = contextvars.ContextVar("flight", default=None)


def _note_accepted() -> None:
    if flight := _FLIGHT.get():
        flight.is_accepted = True


class _Connection:
    def __init__(self, request: Connect, report: Callable[[Report], None], questions: _Questions) -> None:
        self._key, self._name, self._report, self._questions = request.key, request.name, report, questions
        self._server: McpServer = request.server
        self._transport, self._lister = Transport(request.server, self._on_exit, _note_accepted), Lister()
        self._client: mcp.Client | None = None
        self._flights: list[_Flight] = []
        self._stirred, self._up, self._ended = asyncio.Event(), asyncio.Event(), ""
        self._has_listed = False  # in this session

    def end(self, why: str) -> None:
        self._ended = self._ended or why
        self._stirred.set()

    async def hold(self) -> None:
        # Older servers on standard input die of the request with which a client of 2026 begins.
        mode = "legacy" if self._server.command or self._transport.is_sse else "auto"
        refusal = ""  # of streamable HTTP, while the older transport is being tried instead
        while not self._ended:
            self._has_listed = False
            try:
                await self._connect(mode, PROBE_SECONDS if refusal else CONNECT_SECONDS)
            except Exception as error:
                cause = _cause(error)
                is_refusal = isinstance(cause, mcp.MCPError) and not isinstance(cause, mcp.ConnectionClosedError)
                if self._has_listed and (isinstance(cause, mcp.SessionNotFoundError) or self._client is None):
                    self._drop(self._client)
                elif self._may_be_sse():
                    refusal, mode, self._transport.is_sse = self._told(cause), "legacy", True
                elif mode == "legacy" and is_refusal and not self._up.is_set():
                    mode = "auto"
                else:
                    is_guess = refusal and not self._has_listed and not oauth.failure_in(cause)
                    self.end(refusal if is_guess else self._told(cause))
            refusal = "" if self._has_listed else refusal
        self._client = None
        self._up.set()
        await asyncio.sleep(0.05)  # for its last words
        last = self._transport.last_words
        self._report(Down(self._key, storable(f"{self._ended}. It last printed: {last}" if last else self._ended)))

    async def call(self, call: Call) -> None:
        seconds = self._server.tool_timeout if call.kind == "tool" else FETCH_SECONDS
        try:
            async with asyncio.timeout(seconds) as limit:
                flight = _Flight(call, limit, seconds)
                self._flights.append(flight)
                try:
                    result = await self._attempt(flight) or await self._attempt(flight)
                finally:
                    flight.is_over = True
                    self._flights.remove(flight)
            result = result or _failure(call, "it drops its sessions", "Not run: the server drops its sessions.")
        except TimeoutError:
            why = f"it did not answer in {seconds:g} s"
            result = _failure(call, why, f"No answer in {seconds:g} s. It may have had its effect.")
        except Exception as error:
            why = self._told(error)
            result = _failure(call, why, f"The server failed the call: {why}")
        self._report(result)

    async def _attempt(self, flight: _Flight) -> Result | None:
        """None if the server has no session for it, as after a restart. A new one is then opened."""
        await self._up.wait()
        if not (client := self._client):
            raise asyncio.CancelledError  # Luff fails the calls of a server that is down.
        # The older transport does not say whether a request that fails has arrived.
        if self._transport.is_sse and await _is_lost(client):
            self._drop(client)
            return None
        call, token = flight.call, _FLIGHT.set(flight)
        try:
            return contents.result_of(call.id, await self._send(client, call), self._transport.without_tokens)
        except mcp.MCPError as error:
            failure = error
        finally:
            _FLIGHT.reset(token)
        if oauth.failure_in(failure):
            raise failure
        if isinstance(failure, mcp.SessionNotFoundError):
            # The ping tells a session that is gone from a tool that has run, and fails with that word.
            if not await _is_lost(client):
                raise failure
            self._drop(client)
            if not flight.is_accepted:
                return None
        elif not isinstance(failure, mcp.ConnectionClosedError):
            raise failure
        elif self._client is client:
            self.end(self._told(failure))
            raise asyncio.CancelledError
        why = "its session ended before it answered"
        return _failure(call, why, "The server's session ended during the call. The call may have had its effect.")

    async def _send(self, client: mcp.Client, call: Call) -> contents.Reply:
        reported = 0.0

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            nonlocal reported
            if time.monotonic() - reported >= QUIET_SECONDS:
                reported, share = time.monotonic(), f"{progress:g}{f' of {total:g}' if total else ''}"
                self._report(Progress(call.id, one_line(self._transport.without_tokens(message or share), 200)))

        if call.kind == "prompt":
            return await client.get_prompt(call.name, call.arguments)
        if call.kind == "resource":
            return await client.read_resource(call.name)
        return await client.call_tool(call.name, call.arguments, None, on_progress)

    def _drop(self, client: mcp.Client | None) -> None:
        """Have `hold` open another session."""
        if self._client is client:
            self._client = None
            self._up.clear()
            self._stirred.set()

    def _may_be_sse(self) -> bool:
        """The protocol's way to tell the two transports apart: the older one refuses the first POST."""
        transport = self._transport
        return not (transport.is_sse or self._has_listed) and transport.status in (400, 404, 405)

    async def _connect(self, mode: str, seconds: float) -> None:
        client = mcp.Client(
            self._transport.open(),
            client_info=types.Implementation(name="luff", version=VERSION),
            message_handler=self._heard,
            elicitation_callback=self._elicit,
            middleware=[self._lister.sift],
            mode=mode,
            cache=None,
        )
        async with asyncio.timeout(seconds) as limit, client, asyncio.TaskGroup() as group:
            self._client, subscription = client, group.create_task(self._subscribe(client))
            while self._client is client and not self._ended:
                self._stirred.clear()
                tools, offers = await self._lister.tools(client), await self._lister.offers(client)
                self._report(self._without_tokens(Listed(self._key, tools, offers, self._lister.take_problems())))
                if self._client is client:
                    self._up.set()
                self._has_listed, listed = True, time.monotonic()
                limit.reschedule(None)
                await self._stirred.wait()
                await asyncio.sleep(0 if self._ended else listed + QUIET_SECONDS - time.monotonic())
            subscription.cancel()

    def _without_tokens(self, listed: Listed) -> Listed:
        return msgspec.json.decode(self._transport.without_tokens(msgspec.json.encode(listed).decode()), type=Listed)

    async def _subscribe(self, client: mcp.Client) -> None:
        """Since 2026, a server tells of changes only when it is asked to."""
        with contextlib.suppress(Exception):
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as changes:
                async for _ in changes:
                    self._stirred.set()

    async def _heard(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self._stirred.set()

    def _on_exit(self) -> None:
        if self._client:
            self._stirred.set()  # If it has died, the next listing fails.

    async def _elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        """On standard input and on the older transport, a server does not say which call it asks about."""
        known = _FLIGHT.get()
        flights = [known] if known else [each for each in self._flights if each.call.kind == "tool"]
        calls = tuple(flight.call.id for flight in flights)

        async def ask(text: str, options: Sequence[str], *, takes_text: bool) -> str:
            return await self._questions.ask(calls, cleaned(text), [*map(cleaned, options)], takes_text=takes_text)

        cleaned = self._transport.without_tokens
        with contextlib.ExitStack() as stack:
            for flight in flights:
                stack.enter_context(flight.waiting_for_the_user())
            return await forms.answered(params, ask)

    def _told(self, error: BaseException) -> str:
        error, status = _cause(error), self._transport.status
        if failure := oauth.failure_in(error):
            return storable(self._transport.without_tokens(oauth.advice(self._name, failure, self._transport.scopes)))
        if isinstance(error, TimeoutError):
            return f"it did not answer in {CONNECT_SECONDS} s"
        if isinstance(error, mcp.UrlElicitationRequiredError):
            addresses = ", ".join(each.url for each in error.elicitations)
            return storable(one_line(self._transport.without_tokens(f"the user must first open {addresses}"), 2000))
        # A server of 2026 gives an HTTP status with its own errors too, and those say more.
        is_explained = isinstance(error, mcp.MCPError) and error.code == types.INVALID_PARAMS
        if status >= 400 and not is_explained:
            advice = ". Check the token in its `headers`" if status in (401, 403) and self._server.headers else ""
            return f"it answered HTTP {status}{advice}"
        if isinstance(error, OSError) and self._server.command:
            return f"cannot start {error.filename or self._server.command}: {error.strerror}"
        if isinstance(error, mcp.ConnectionClosedError) and self._server.command:
            return "it has exited"
        return storable(one_line(self._transport.without_tokens(str(error)), 500).rstrip(".") or type(error).__name__)


def _failure(call: Call, clause: str, for_the_model: str) -> Result:
    """Of a prompt or a resource, it is the user who is told, and the `clause` ends their error."""
    return Result(call.id, for_the_model if call.kind == "tool" else clause, True)


async def _is_lost(client: mcp.Client) -> bool:
    """A server that is only busy, or knows no ping, still has the session."""
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            await client.session.send_ping()
    except (mcp.SessionNotFoundError, mcp.ConnectionClosedError) as error:
        return not oauth.failure_in(error)
    except (mcp.MCPError, TimeoutError):
        pass
    return False


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
