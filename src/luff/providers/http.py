"""A model behind an HTTP API: one streamed POST for each request, with every way of failing given a kind."""

import asyncio
import dataclasses
import re
import time
import urllib.parse
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter

from luff.core.conversation import Context, Entry, Usage, size_of
from luff.prompts import Profile
from luff.providers import certificates, lessons
from luff.providers.anthropic import Anthropic
from luff.providers.base import PLAIN, Draft, ModelFailure, RequestOptions, runaway
from luff.providers.failures import classify
from luff.providers.gemini import Gemini
from luff.providers.openai_chat import OpenAIChat
from luff.providers.openai_responses import OpenAIResponses
from luff.providers.prices import Tariff
from luff.providers.proxies import proxy_for
from luff.providers.sse import MAX_EVENT_BYTES, EventStream
from luff.providers.target import Target
from luff.providers.wire import Reader, StreamError, Wire

WIRES: dict[str, type[Wire]] = {
    "anthropic": Anthropic,
    "gemini": Gemini,
    "openai-chat": OpenAIChat,
    "openai-responses": OpenAIResponses,
}

CONNECT_SECONDS = 10
LINGER_SECONDS = 2  # for the usage, after a reply has finished
MAX_ERROR_BYTES = 64 * 1024
MAX_STREAM_BYTES = 256 * 1024 * 1024  # Each token comes in a frame of some hundred bytes.


class HttpModel:
    def __init__(self, target: Target) -> None:
        self.target, self.name, self.window, self.profile = target, target.name, target.window, Profile()
        self.warned = False  # of a truncated prompt
        self._proxy, self._tariff = proxy_for(target), Tariff(target)
        self._client: aiohttp.ClientSession | None = None

    def chat(self, context: Context, cache_key: str | None) -> "HttpChat":
        return HttpChat(self, context, cache_key)

    async def cost(self, usage: Usage) -> float | None:
        return await self._tariff.cost(usage)

    def learn_from(self, failure: ModelFailure, options: RequestOptions) -> None:
        if (traits := lessons.learned(self.target.traits, failure, is_quick=options.is_quick)) != self.target.traits:
            self.target = dataclasses.replace(self.target, traits=traits)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def post(self, wire: Wire, body: list[bytes], draft: Draft) -> None:
        target = self.target
        host = _host(target.base_url)
        route = f"{host} through the proxy {_host(self._proxy)}" if self._proxy else host
        try:
            async with await self._send(wire, body) as response:
                self._tariff.prepare()
                await _read(response, wire.new_reader(draft))
        except ModelFailure as failure:
            raise self._explained(failure) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            why = getattr(error, "os_error", None) or f"no answer in {CONNECT_SECONDS} s"
            raise ModelFailure("network", f"cannot connect to {route}: {why}", scope="provider") from None
        except aiohttp.ClientHttpProxyError as error:
            raise ModelFailure("network", f"cannot connect to {route}: HTTP {error.status}", scope="provider") from None
        except (aiohttp.ClientError, OSError) as error:
            if draft.finish is None:  # Otherwise all that was lost is the usage.
                silent = isinstance(error, TimeoutError)
                why = f"sent nothing for {target.idle_timeout:g} s" if silent else f"broke off ({type(error).__name__})"
                raise ModelFailure("network", f"{host} {why}") from None

    async def _send(self, wire: Wire, body: list[bytes]) -> aiohttp.ClientResponse:
        target, reused = self.target, list[bool]()
        self._client = self._client or _new_client()
        if "https:" in f"{target.base_url} {self._proxy}".lower():
            certificates.wait()
        try:
            return await self._client.post(
                target.base_url.rstrip("/") + wire.path,
                data=_Pieces(body),
                headers={"Content-Type": "application/json", **wire.headers(target.key)},
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=target.idle_timeout),
                proxy=self._proxy,
                allow_redirects=False,  # A redirect would take the key to a host that the user did not name.
                trace_request_ctx={"reused": reused},
            )
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
            # The server had already closed a connection kept from before, as llama.cpp does after each stream.
            if reused:
                return await self._send(wire, body)
            raise

    def _explained(self, failure: ModelFailure) -> ModelFailure:
        target = self.target
        if failure.kind == "auth" and failure.scope == "provider":
            failure.reason += f" (the region is refused; providers.{target.provider}.proxy can name a proxy)"
        elif failure.kind == "auth":
            failure.reason += f" (check {target.key_source})"
        elif failure.kind == "not_found" and not failure.refused:
            failure.reason += " (check the model's name and the provider's base URL)"
        return failure


class HttpChat:
    def __init__(self, model: HttpModel, context: Context, cache_key: str | None) -> None:
        self._model = model
        self._new_wire: Callable[[], Wire] = lambda: WIRES[model.target.api](model.target, context, cache_key)
        self._wire = self._new_wire()
        self._counted, self._size = 0, len(context.system)

    async def reply(self, history: Sequence[Entry], draft: Draft, options: RequestOptions = PLAIN) -> None:
        self._size += sum(map(size_of, history[self._counted :]))
        self._counted = len(history)
        if self._wire.target is not self._model.target:
            self._wire = self._new_wire()
        pieces = self._wire.pieces(history, options)
        try:
            await self._model.post(self._wire, pieces, draft)
        except ModelFailure as failure:
            if draft.begun or options.only_refreshes:
                raise
            self._model.learn_from(failure, options)
            if self._wire.target is self._model.target or self._new_wire().body(history, options) == b"".join(pieces):
                raise
            await self.reply(history, draft, options)
        # No tokenizer gets eight characters into a token for long, and a cut prompt fills a small window.
        if draft.usage and 1000 < draft.usage.input_tokens < min(self._size / 8, 40_000) and not self._model.warned:
            self._model.warned = True
            draft.warn(
                f"{self._model.name} counted {draft.usage.input_tokens:,} tokens in a prompt of {self._size:,} "
                "characters, so the server has probably truncated it. Raise its context length "
                "(for Ollama: OLLAMA_CONTEXT_LENGTH, or num_ctx in the Modelfile)."
            )


class _Pieces(aiohttp.Payload):
    _autoclose = True

    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(pieces)
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for piece in self._value:
            await writer.write(piece)


def _new_client() -> aiohttp.ClientSession:
    async def note_reuse(client: object, trace: SimpleNamespace, params: object) -> None:
        trace.trace_request_ctx["reused"].append(True)

    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(note_reuse)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[tracing]
    )


async def _read(response: aiohttp.ClientResponse, reader: Reader) -> None:
    if response.status != 200:
        body = await _first_bytes(response, MAX_ERROR_BYTES)
        headers = {name.lower(): value for name, value in response.headers.items()}
        raise classify(response.status, _without_key(body, reader.target), headers, time.time())
    if response.content_type == "text/html":
        raise ModelFailure("not_found", "the server answered with a web page")
    if response.content_type == "application/json":  # Some servers ignore the request to stream.
        if len(body := await _first_bytes(response, MAX_EVENT_BYTES)) > MAX_EVENT_BYTES:
            raise runaway(f"the response went past {MAX_EVENT_BYTES >> 20} MiB")
        _feed(reader, body)
    stream, clock = EventStream(), asyncio.get_running_loop().time
    # Comments keep a socket busy, and are silence all the same.
    async with asyncio.timeout(reader.target.idle_timeout) as silence:
        while True:
            chunk = await response.content.readany()
            for data in (events := stream.feed(chunk)):
                _feed(reader, data)
            if not chunk:
                break
            if response.content.total_bytes > MAX_STREAM_BYTES:
                raise runaway(f"the stream went past {MAX_STREAM_BYTES >> 20} MiB")
            if events:
                silence.reschedule(clock() + (LINGER_SECONDS if reader.draft.finish else reader.target.idle_timeout))
    if reader.draft.finish is None:
        raise ModelFailure("network", "the stream ended before the reply did")


async def _first_bytes(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body or, if it is longer than `limit`, a little more of it than that."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def _feed(reader: Reader, data: bytes) -> None:
    try:
        if data == b"[DONE]":
            reader.done()
        elif data:
            reader.feed(data)
    except StreamError as error:
        body = msgspec.json.encode({"error": error.args[0]})
        raise classify(200, _without_key(body, reader.target), {}, time.time()) from None
    except (msgspec.DecodeError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        part = _without_key(data, reader.target)[:200]
        raise ModelFailure("unknown", f"cannot read this part of the stream: {part!r}") from None


def _without_key(data: bytes, target: Target) -> bytes:
    """Servers quote a key that they refuse, perhaps escaped. A very short one could be any word, and is no secret."""
    if not target.key or len(target.key) <= 6:
        return data
    return re.sub(rb"\\*".join(re.escape(bytes([byte])) for byte in target.key.encode()), b"[key]", data)


def _host(url: str) -> str:
    return urllib.parse.urlsplit(url).netloc.rpartition("@")[2]
