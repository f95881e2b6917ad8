"""Anthropic's Messages."""

from functools import cached_property

import msgspec

from luff.core.conversation import Context, Entry, Image, Input, Reply, ToolResult, Usage
from luff.core.effort import Effort
from luff.providers.base import Draft, DraftCall
from luff.providers.target import Target
from luff.providers.traits import merged
from luff.providers.wire import Json, Reader, StreamError, Wire

VERSION = "2023-06-01"
CLOUD_VERSION = "2026-10-21"  # what Anthropic's SDK sends to Azure, Bedrock and Vertex

_CACHED = {"type": "ephemeral"}
_UPDATES_BETA = "thinking-display-updates-2026-08-18"
_EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class MessagesReader(Reader):
    """With `updates`, reasoning comes empty, and the text of a thinking block is what Claude says before a call."""

    def __init__(self, target: Target, draft: Draft, *, updates: bool = False) -> None:
        super().__init__(target, draft)
        self._updates = updates
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._counts: dict[str, int] = {}

    def feed(self, data: bytes) -> None:
        match event := msgspec.json.decode(data):
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                self._delta(index, delta)
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._start(index, block)
            case {"type": "message_start", "message": message}:
                self._count(message)
            case {"type": "message_delta", "delta": delta}:
                self._count(event)
                self._finish(delta.get("stop_reason"), delta.get("stop_details"))
            case {"type": "message_stop"} if self.draft.finish is None:
                self._finish("end_turn", None)
            case {"type": "message", "content": blocks}:
                for index, block in enumerate(blocks):
                    self._start(index, block)
                self._count(event)
                self._finish(event.get("stop_reason") or "end_turn", event.get("stop_details"))
            case {"error": error} if error:
                raise StreamError(error)

    def _start(self, index: int, block: Json) -> None:
        match block.get("type"):
            case "text" | "thinking" as kind:
                self._blocks[index] = {"type": kind}
                for delta, field in _DELTA_FIELDS.items():
                    self._delta(index, {"type": delta, field: block.get(field)})
            case "redacted_thinking":
                self._blocks[index] = {"type": "redacted_thinking", "data": block["data"]}
            case "tool_use":
                self._blocks[index] = {"call": len(self.draft.calls)}
                whole = msgspec.json.encode(block["input"]).decode() if block.get("input") else ""
                self.draft.calls.append(DraftCall(block.get("id") or "", block["name"], whole))
        self.draft.begin()

    def _delta(self, index: int, delta: Json) -> None:
        block, field = self._blocks.get(index), _DELTA_FIELDS.get(delta.get("type", ""))
        if block and "call" in block:
            self.draft.add_arguments(self.draft.calls[block["call"]], delta.get("partial_json") or "")
        elif block and field and (piece := delta.get(field)):
            is_first = (index, field) not in self._pieces
            self._pieces.setdefault((index, field), []).append(piece)
            if field == "text":
                self.draft.say(piece)
            elif field == "thinking" and self._updates:
                self.draft.say(f"\n\n{piece}" if is_first and self.draft.text else piece)
            elif field == "thinking":
                self.draft.think(piece)

    def _count(self, holder: Json) -> None:
        self._counts |= {key: value for key, value in (holder.get("usage") or {}).items() if type(value) is int}
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        fresh, output, read, written = (self._counts.get(name, 0) for name in names)
        self.draft.usage = Usage(fresh + read + written, output, read, written) if self._counts else None

    def _finish(self, reason: str | None, details: Json | None) -> None:
        if reason is None:
            return
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = "".join(pieces)
        # Blank text and unsigned thinking are both refused if they are sent back.
        blocks = [
            {"thinking": "", **block} if "signature" in block else block
            for block in self._blocks.values()
            if block.keys() & {"call", "signature", "data"} or block.get("text", "").strip()
        ]
        signed = [block for block in blocks if block.keys() & {"signature", "data"}]
        self.finish(reason, {"blocks": blocks} if 0 < len(signed) < len(blocks) else {})
        if reason == "refusal" and details:
            self.refuse(details.get("category") or "", details.get("explanation") or "")


class Anthropic(Wire):
    reader = MessagesReader
    history_key = "messages"
    _has_changed_effort = False

    @property
    def path(self) -> str:
        return "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        version = CLOUD_VERSION if self.target.cloud else VERSION
        headers = {"anthropic-version": version} | ({"x-api-key": key} if key else {})
        needs = {_UPDATES_BETA: self._asks_for_updates, _EFFORT_BETA: self._has_changed_effort}
        betas = [beta for beta, is_needed in needs.items() if is_needed]
        return headers | ({"anthropic-beta": ",".join(betas)} if betas else {})

    def new_reader(self, draft: Draft) -> Reader:
        return MessagesReader(self.target, draft, updates=self._asks_for_updates)

    def effort_fields(self, effort: Effort) -> Json:
        return {"output_config": {"effort": effort}}

    def effort_change(self, effort: Effort, previous: Entry | None) -> list[Json]:
        """It counts at once only after a message with new input, which results are not."""
        self._has_changed_effort = True
        nudge = [] if isinstance(previous, Input) else self.input(Input("[Go on.]"), previous)
        return [*nudge, {"role": "system", "content": [], **self.effort_fields(effort)}]

    def limit_fields(self, tokens: int) -> Json:
        return {"max_tokens": tokens}

    def refresh_fields(self) -> Json:
        return {"max_tokens": 0, "stream": False}

    @cached_property
    def _asks_for_updates(self) -> bool:
        return bool(merged(self.fields, self.target.request).get("thinking", {}).get("display") == "updates")

    def envelope(self, context: Context, cache_key: str | None) -> Json:
        # One cache marker ends what sessions share. The other follows the end of the history by itself.
        cached = {"cache_control": _CACHED} if cache_key else {}
        request: Json = {"model": self.target.model, "stream": True, "max_tokens": min(16_384, self.target.window // 4)}
        if context.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in context.tools
            ]
        return request | {"system": [{"type": "text", "text": context.system, **cached}], **cached}

    def constraint(self, schema: Json) -> Json:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def input(self, entry: Input, previous: Entry | None) -> list[Json]:
        return [{"role": "user", "content": _content(entry.text, entry.images)}]

    def reply(self, reply: Reply) -> list[Json]:
        calls = [
            {"type": "tool_use", "id": self.call_id(call.id), "name": call.name, "input": call.arguments}
            for call in reply.calls
        ]
        if own := self.own_fields(reply).get("blocks"):
            blocks = [calls[block["call"]] if "call" in block else block for block in own]
        else:
            blocks = _content(reply.content, ()) + calls
        return [{"role": "assistant", "content": blocks}]

    def results(self, results: list[ToolResult]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": self.call_id(result.call),
                "content": _content(result.text, result.images) or "(no output)",
                "is_error": result.is_error,
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]


def _content(text: str, images: tuple[Image, ...]) -> list[Json]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.data} for image in images]
    blocks: list[Json] = [{"type": "image", "source": source} for source in sources]
    return [*blocks, {"type": "text", "text": text}] if text.strip() else blocks
