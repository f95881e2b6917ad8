"""A model behind an HTTP API: one streamed POST for each request, with every way of failing given a kind."""

import asyncio
import contextlib
import functools
import time
import urllib.parse
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from luff.core.conversation import Context, Entry, Usage, estimate_tokens, size_of
from luff.prompts import Profile
from luff.providers import lessons
from luff.providers.base import PLAIN, Draft, ModelFailure, RequestOptions, runaway
from luff.providers.credentials import Credentials
from luff.providers.failures import classify
from luff.providers.formats import wire_for
from luff.providers.pool import Response, UnreachableError
from luff.providers.prices import Tariff
from luff.providers.redaction import redacted
from luff.providers.sizing import Sizing
from luff.providers.sse import MAX_EVENT_BYTES, EventStream
from luff.providers.target import Target
from luff.providers.transport import Transport
from luff.providers.wire import Reader, StreamError, Wire

LINGER_SECONDS = 2  # for the usage, after a reply has finished
MAX_ERROR_BYTES = 64 * 1024
MAX_STREAM_BYTES = 256 * 1024 * 1024  # Each token comes in a frame of some hundred bytes.


class HttpModel:
    def __init__(
        self, target: Target, credentials: Credentials | None = None, notify: Callable[[str], None] = lambda text: None
    ) -> None:
        self.target, self.name, self.window, self.profile = target, target.name, target.working_window, Profile()
        self.warned = False  # of a truncated prompt
        self.warned_of_credit = self._warned_of_window = False
        self._transport, self._tariff = Transport(target, credentials or Credentials(target)), Tariff(target)
        self._sizing = Sizing(target, self._transport, self._tariff, notify)

    async def measure(self) -> None:
        """Find the true window, if it is not known yet."""
        await self._sizing.settle()
        self._take_window()

    async def check_fit(self, tokens: int) -> None:
        """Raises `ModelFailure` if the server would cut a prompt of that size in silence."""
        try:
            await self._sizing.check_fit(tokens)
        finally:
            self._take_window()

    def warn_of_window(self, draft: Draft) -> None:
        if not self._warned_of_window and (warning := self._sizing.warning):
            self._warned_of_window = True
            draft.warn(warning)

    def _take_window(self) -> None:
        if (target := self._sizing.applied_to(self.target)) is not self.target:
            self.target, self.window = target, target.working_window

    def chat(self, context: Context, cache_key: str | None) -> "HttpChat":
        return HttpChat(self, context, cache_key)

    async def cost(self, usage: Usage) -> float | None:
        return await self._tariff.cost(usage)

    def learn_from(self, failure: ModelFailure, options: RequestOptions) -> None:
        if (traits := lessons.learned(self.target.traits, failure, is_quick=options.is_quick)) != self.target.traits:
            self.target = replace(self.target, traits=traits)

    async def close(self) -> None:
        await self._sizing.close()
        await self._transport.close()

    async def post(self, wire: Wire, body: list[bytes], draft: Draft, options: RequestOptions = PLAIN) -> None:
        target, proxy = self.target, self._transport.proxy
        host = _host(target.base_url)
        route = f"{host} through the proxy {_host(proxy)}" if proxy else host
        try:
            response, grant = await self._transport.post(wire.path_for(options), wire.headers, body)
            with contextlib.closing(response):
                self._tariff.prepare()
                try:
                    await _read(
                        response, wire.new_reader(draft), functools.partial(redacted, target=target, grant=grant)
                    )
                except ModelFailure as failure:
                    raise self._explained(failure) from None
        except UnreachableError as error:
            raise ModelFailure("network", f"cannot connect to {route}: {error}", scope="provider") from None
        except OSError as error:
            if draft.finish is None:  # Otherwise all that was lost is the usage.
                is_silent = isinstance(error, TimeoutError)
                why = f"sent nothing for {target.idle_timeout:g} s" if is_silent else f"broke off ({error})"
                raise ModelFailure("network", f"{host} {why}") from None

    def _explained(self, failure: ModelFailure) -> ModelFailure:
        target = self.target
        if failure.kind == "auth" and failure.scope == "provider":
            failure.reason += f" (the region is refused; providers.{target.provider}.proxy can name a proxy)"
        elif failure.kind == "auth":
            failure.reason += f" (check {target.key_source})"
            if target.renews_key:  # The next key may well be a good one.
                failure.scope = "reply"
        elif failure.kind == "not_found" and not failure.refused:
            failure.reason += " (check the model's name and the provider's base URL)"
        return failure


class HttpChat:
    def __init__(self, model: HttpModel, context: Context, cache_key: str | None) -> None:
        self._model, self._is_of_turns = model, cache_key is not None
        self._new_wire: Callable[[], Wire] = lambda: wire_for(model.target)(model.target, context, cache_key)
        self._wire = self._new_wire()
        self._counted, self._size = 0, len(context.system)
        self._size_of_tools = len(msgspec.json.encode(context.tools))

    async def reply(self, history: Sequence[Entry], draft: Draft, options: RequestOptions = PLAIN) -> None:
        self._size += sum(map(size_of, history[self._counted :]))
        self._counted = len(history)
        await self._model.check_fit(options.prompt_tokens or estimate_tokens(self._size + self._size_of_tools))
        if self._is_of_turns:  # A small window is enough for a helper's request.
            self._model.warn_of_window(draft)
        if self._wire.target is not self._model.target:
            self._wire = self._new_wire()
        pieces = self._wire.pieces(history, options)
        try:
            await self._model.post(self._wire, pieces, draft, options)
        except ModelFailure as failure:
            if draft.begun or options.only_refreshes:
                raise
            self._model.learn_from(failure, options)
            affordable = None if options.output_limit else lessons.affordable(failure)
            again = replace(options, output_limit=affordable) if affordable else options
            is_changed = affordable or self._wire.target is not self._model.target
            if not is_changed or self._new_wire().body(history, again) == b"".join(pieces):
                raise
            if affordable and not self._model.warned_of_credit:
                self._model.warned_of_credit = True
                draft.warn(f"Your credit is low, so {self._model.name} is asked for at most {affordable:,} tokens.")
            await self.reply(history, draft, again)
        # No tokenizer gets eight characters into a token for long, and a cut prompt fills a small window.
        if draft.usage and 1000 < draft.usage.input_tokens < min(self._size / 8, 40_000) and not self._model.warned:
            self._model.warned = True
            draft.warn(
                f"{self._model.name} counted {draft.usage.input_tokens:,} tokens in a prompt of {self._size:,} "
                "characters, so the server has probably truncated it. Raise its context length "
                "(for Ollama: OLLAMA_CONTEXT_LENGTH, or num_ctx in the Modelfile)."
            )


async def _read(response: Response, reader: Reader, redact: Callable[[bytes], bytes]) -> None:
    async with asyncio.timeout(reader.target.idle_timeout) as silence:
        if response.status != 200:
            body = await response.first_bytes(MAX_ERROR_BYTES)
            raise classify(response.status, redact(body), response.headers, time.time())
        if response.content_type == "text/html":
            raise ModelFailure("not_found", "the server answered with a web page")
        if response.content_type == "application/json":  # Some servers ignore the request to stream.
            if len(body := await response.first_bytes(MAX_EVENT_BYTES)) > MAX_EVENT_BYTES:
                raise runaway(f"the response went past {MAX_EVENT_BYTES >> 20} MiB")
            _feed(reader, body, redact)
        else:
            reader.draft.source = response
            try:
                await _read_events(response, reader, redact, silence)
            finally:
                reader.draft.source = None
                response.resume_reading()  # The connection may serve another request.
    if reader.draft.finish is None:
        raise ModelFailure("network", "the stream ended before the reply did")


async def _read_events(
    response: Response, reader: Reader, redact: Callable[[bytes], bytes], silence: asyncio.Timeout
) -> None:
    stream, size, clock = EventStream(), 0, asyncio.get_running_loop().time
    idle_seconds, last_moved = reader.target.idle_timeout, clock()
    while True:
        chunk = await response.read()
        for data in (events := stream.feed(chunk)):
            _feed(reader, data, redact)
        if not chunk:
            return
        if (size := size + len(chunk)) > MAX_STREAM_BYTES:
            raise runaway(f"the stream went past {MAX_STREAM_BYTES >> 20} MiB")
        if not events:  # Comments keep a socket busy, and are silence all the same.
            continue
        if reader.draft.finish:
            silence.reschedule(clock() + LINGER_SECONDS)
        elif clock() - last_moved > idle_seconds / 100:  # Moving a timer costs as much as reading a token.
            last_moved = clock()
            silence.reschedule(last_moved + idle_seconds)


def _feed(reader: Reader, data: bytes, redact: Callable[[bytes], bytes]) -> None:
    try:
        if data == b"[DONE]":
            reader.done()
        elif data:
            reader.feed(data)
    except StreamError as error:
        body = msgspec.json.encode({"error": error.args[0]})
        raise classify(200, redact(body), {}, time.time()) from None
    except (msgspec.DecodeError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        part = redact(data)[:200]
        raise ModelFailure("unknown", f"cannot read this part of the stream: {part!r}") from None


def _host(url: str) -> str:
    return urllib.parse.urlsplit(url).netloc.rpartition("@")[2]
