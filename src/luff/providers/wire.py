"""What a wire format must provide, and the part of building a request that all of them share."""

import base64
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from luff.core.conversation import (
    Context,
    Entry,
    Image,
    Input,
    Opaque,
    Query,
    Reply,
    ToolResult,
    Usage,
    without_images,
)
from luff.core.effort import Effort
from luff.providers.base import AS_WRITTEN, PLAIN, Draft, RequestOptions, short_id
from luff.providers.endings import ending_for
from luff.providers.plain_schemas import plain
from luff.providers.target import Target
from luff.providers.traits import merged

Json = dict[str, Any]

BLOCK_BYTES = 64 * 1024


class StreamError(Exception):
    """An event reports an error, which is this exception's argument."""


class Reader(ABC):
    """Reads one streamed reply into a draft. The reply is whole once `draft.finish` is set."""

    def __init__(self, target: Target, draft: Draft) -> None:
        self.target, self.draft = target, draft
        self._refusal: list[str] = []

    @abstractmethod
    def feed(self, data: bytes) -> None:
        """Take one event's data. Pass over what is unknown."""

    def done(self) -> None:  # noqa: B027
        """Take the event `[DONE]`, which servers put at the end of any format."""

    def finish(self, reason: str, own_fields: Json, *, is_signed: bool = True) -> None:
        """`reason` is in the provider's own words."""
        self.draft.opaque = Opaque(self.target.origin, own_fields, is_signed) if own_fields else None
        if self._refusal:
            self.refuse("", "".join(self._refusal))
        elif self.draft.finish in (None, "stop"):  # A later chunk cannot make a reply whole again.
            self.draft.finish, self.draft.reason = ending_for(reason), reason

    def refuse(self, category: str, explanation: str) -> None:
        self.draft.finish, self.draft.reason, self.draft.explanation = "refusal", str(category), str(explanation)

    def add_to_refusal(self, text: str) -> None:
        """OpenAI's models stream a refusal in a field of its own, and then end the reply as if it were whole."""
        self.draft.count(text)
        self._refusal.append(text)


class Wire(ABC):
    """One conversation in one format.

    Each entry is encoded once, and a request is the bytes of the last one with more at the end. So a step costs
    the same however long the history is, and the prefix cannot drift.
    """

    reader: type[Reader]
    history_key: str

    def __init__(self, target: Target, context: Context, cache_key: str | None) -> None:
        self.target, self.traits, self.context = target, target.traits, context
        if self.traits.wants_plain_schemas:
            context = replace(
                context, tools=tuple(replace(it, parameters=plain(it.parameters)) for it in context.tools)
            )
        fields = self.envelope(context, cache_key)
        if "tools" in fields:
            fields["tools"] = msgspec.Raw(msgspec.json.encode(fields["tools"]))
        if isinstance(context, Query):
            fields |= self.constraint(context.schema)
        if cache_key:
            key = {"prompt_cache_key": cache_key[-64:]} if target.cache_key else {}
            fields = merged(fields, self.traits.optional_fields, key)
        self.fields = fields  # those that all its requests have
        self._body = bytearray(b"[")
        self._blocks: list[bytes] = []
        self._count = 0
        self._last_reply: Reply | None = None
        self._first_effort: Effort | None = None
        self._extend(self.opening(context))

    def body(self, history: Sequence[Entry], options: RequestOptions = PLAIN) -> bytes:
        return b"".join(self.pieces(history, options))

    def pieces(self, history: Sequence[Entry], options: RequestOptions = PLAIN) -> list[bytes]:
        """The body, most of it in blocks that are never copied again."""
        for kind, group in itertools.groupby(history[self._count :], type):
            entries = [entry if self.traits.images else without_images(entry) for entry in group]
            if kind is ToolResult:
                self._extend(self.results([entry for entry in entries if isinstance(entry, ToolResult)]))
            for index, entry in enumerate(entries, self._count):
                previous = history[index - 1] if index else None
                if isinstance(entry, Input):
                    self._extend(self.input(entry, previous))
                elif isinstance(entry, Reply):
                    self._add_reply(entry, previous)
            self._count += len(entries)
        if len(self._body) > BLOCK_BYTES:
            self._blocks.append(bytes(self._body[:-1]))
            del self._body[:-1]
        change = self._change_to(options.effort, history[-1] if history else None)
        tail = b",".join([self._body, *map(msgspec.json.encode, change)]) + b"]}"
        head = self._head(options)
        return [head, *self._blocks, tail] if self._blocks else [head + tail]

    def new_reader(self, draft: Draft) -> Reader:
        return self.reader(self.target, draft)

    def own_fields(self, reply: Reply) -> Json:
        """The reply's opaque parts, if it is this very model and account that gave them."""
        return reply.opaque.fields if reply.opaque and reply.opaque.origin == self.target.origin else {}

    def call_id(self, id: str) -> str:
        """An id of the reply being rendered, or last rendered. Another provider's may break this one's rules."""
        own = self._last_reply is not None and self._last_reply.model.startswith(f"{self.target.provider}:")
        return id if own else short_id(id)

    def name_of(self, result: ToolResult) -> str:
        """The name that the result's call has in the reply that was last rendered."""
        calls = self._last_reply.calls if self._last_reply else ()
        return next((call.name for call in calls if call.id == result.call), result.name)

    @property
    @abstractmethod
    def path(self) -> str: ...

    def path_for(self, options: RequestOptions) -> str:
        return self.path

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def envelope(self, context: Context, cache_key: str | None) -> Json:
        """The request without its history."""

    @abstractmethod
    def constraint(self, schema: Json) -> Json:
        """The fields that hold the reply to a JSON schema."""

    @abstractmethod
    def effort_fields(self, effort: Effort) -> Json: ...

    def effort_change(self, effort: Effort, previous: Entry | None) -> list[Json]:
        """The items that set the effort from the next reply on, in a format that has any."""
        return []

    def limit_fields(self, tokens: int) -> Json:
        """The fields that limit the output, in a format whose default is not the model's own limit."""
        return {}

    def refresh_fields(self) -> Json:
        """The fields with which nothing is generated, in a format that has any."""
        return {}

    def opening(self, context: Context) -> list[Json]:
        """What the format wants at the head of the history."""
        return []

    @abstractmethod
    def input(self, entry: Input, previous: Entry | None) -> list[Json]: ...

    @abstractmethod
    def reply(self, reply: Reply) -> list[Json]: ...

    @abstractmethod
    def results(self, results: list[ToolResult]) -> list[Json]:
        """All the results of one reply's calls."""

    def _head(self, options: RequestOptions) -> bytes:
        """If the effort changes in place, this keeps the one that the conversation began with."""
        traits = self.traits
        keeps_first = traits.changes_effort_in_place and self._last_reply is not None
        effort = traits.effort_for(self._first_effort if keeps_first else options.effort)
        room = max(self.target.window - round(options.prompt_tokens * 1.1), self.target.window // 20)
        limit = options.output_limit or traits.output_limit
        fields = merged(
            self.fields,
            traits.quick_fields if options.is_quick else {},
            self.effort_fields(effort) if effort else {},
            self.limit_fields(min(limit, room)) if limit else {},
            self.target.request,
            self.refresh_fields() if options.only_refreshes else {},
        )
        return b'%b,"%b":' % (msgspec.json.encode(fields)[:-1], self.history_key.encode())

    def _add_reply(self, reply: Reply, previous: Entry | None) -> None:
        if self._last_reply is None:
            self._first_effort = reply.effort
        self._extend(self._change_to(reply.effort, previous))
        self._last_reply = self._as_written(reply)
        self._extend(self.reply(self._last_reply))

    def _change_to(self, wanted: Effort | None, previous: Entry | None) -> list[Json]:
        traits = self.traits
        if not (traits.changes_effort_in_place and self._last_reply):
            return []
        old, new = (traits.effort_for(each) or traits.usual_effort for each in (self._last_reply.effort, wanted))
        return self.effort_change(new, previous) if new and new != old else []

    def _as_written(self, reply: Reply) -> Reply:
        """With its calls as they were before any repair, if it goes back to the model that signed it."""
        fields = dict(self.own_fields(reply))
        if not (written := fields.pop(AS_WRITTEN, None)):
            return reply
        calls = tuple(replace(call, **written.get(call.id, {})) for call in reply.calls)
        return replace(reply, calls=calls, opaque=Opaque(self.target.origin, fields))

    def _extend(self, items: list[Json]) -> None:
        for item in items:
            self._body += (b"" if self._body.endswith(b"[") else b",") + msgspec.json.encode(item)


def images_of(results: list[ToolResult]) -> Input | None:
    """The results' images as an input to follow them, for a format whose results can hold only text."""
    images = tuple(image for result in results for image in result.images)
    return Input("[The images in the results above.]", images) if images else None


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"


def usage_of(*counts: float | None, cost: float | None = None) -> Usage:
    """Tokens in, out, read from the cache and written to it. Servers leave counts out, or make them null."""
    read, written, cache_read, cache_write = (int(count or 0) for count in counts)
    return Usage(read, written, cache_read, cache_write, cost)


def openai_usage(read: int | None, written: int | None, details: Json, cost: float | None = None) -> Usage:
    return usage_of(read, written, details.get("cached_tokens"), details.get("cache_write_tokens"), cost=cost)
