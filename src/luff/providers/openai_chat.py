"""OpenAI's Chat Completions, and the many servers that nearly speak it."""

from typing import Any

import msgspec

from luff.core.conversation import NO_REPLY, Context, Entry, Input, Reply, ToolResult
from luff.core.effort import Effort
from luff.providers.base import Draft, DraftCall
from luff.providers.target import Target
from luff.providers.wire import Json, Reader, StreamError, Wire, data_url, images_of, openai_usage


class ChatReader(Reader):
    def __init__(self, target: Target, draft: Draft) -> None:
        super().__init__(target, draft)
        self._by_index: dict[int | None, DraftCall] = {}
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._extras: Json = {}

    def done(self) -> None:
        self._finish(self.draft.reason or "stop")

    def feed(self, data: bytes) -> None:
        chunk = msgspec.json.decode(data)
        choices = (chunk.get("choices") or ())[:1]
        if usage := chunk.get("usage") or (choices and choices[0].get("usage")):  # Moonshot may put it there.
            details = usage.get("prompt_tokens_details") or usage  # Moonshot has `cached_tokens` at the top.
            cost = float(usage["cost"]) if isinstance(usage.get("cost"), int | float) else None  # from OpenRouter
            self.draft.usage = openai_usage(usage.get("prompt_tokens"), usage.get("completion_tokens"), details, cost)
        # OpenRouter follows a reply that ran out of room with an error saying so. That reply still stands.
        if chunk.get("error") and self.draft.finish != "length":
            raise StreamError(chunk["error"])
        for choice in choices:
            self._delta(choice.get("delta") or choice.get("message") or {})
            if (reason := choice.get("finish_reason")) == "error":
                raise StreamError(choice.get("error") or {"message": "the reply ended with an error"})
            if reason:
                self._finish(reason)
            if reason == "content_filter" and (categories := _filtered(choice)):
                self.refuse(categories, "")

    def _delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(field), str):
                self._reasoning.setdefault(field, []).append(thought)
                self.draft.think(thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        if refusal := delta.get("refusal"):
            self.add_to_refusal(refusal)
        content = delta.get("content") or ""
        self.draft.say(content if isinstance(content, str) else "".join(part.get("text", "") for part in content))
        for fragment in delta.get("tool_calls") or ():
            self._call(fragment)

    def _detail(self, detail: Json) -> None:
        """Join the pieces of one signed block: its signature comes last, and covers them all."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if last and same and "data" not in detail:
            joined = {key: last.get(key, "") + (detail.get(key) or "") for key in ("text", "summary") if key in last}
            last.update({key: value for key, value in detail.items() if value}, **joined)
        else:
            self._details.append({key: value for key, value in detail.items() if value is not None})

    def _call(self, fragment: Json) -> None:
        """Some servers give every call index 0, or no index, so a new id or a second name begins a new call."""
        self.draft.begin()
        index, id, function = fragment.get("index"), fragment.get("id") or "", fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call = self._by_index.get(index)
        if call and id and call.id not in ("", id):
            call = None if name else next((other for other in self.draft.calls if other.id == id), call)
        if call is None or (name and call.name and arguments and _is_whole(call)):
            call = DraftCall()
            self.draft.calls.append(call)
        self._by_index[index] = call
        call.id, call.name = call.id or id, call.name or name
        piece = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        self.draft.add_arguments(call, piece)
        if extra := fragment.get("extra_content"):  # where Gemini's compatible endpoint puts its signatures
            self._extras[str(len(self.draft.calls) - 1)] = extra

    def _finish(self, reason: str) -> None:
        fields: Json = {"reasoning_details": self._details} if self._details else {}
        # Most servers want plain reasoning back only beside calls.
        if (self.draft.calls or self.target.traits.wants_reasoning) and not fields:
            fields = {field: "".join(pieces) for field, pieces in self._reasoning.items()}
        if self.draft.calls and (content := self.draft.text_with_thinking):
            fields["content"] = content
        if self._extras:
            fields["extra_content"] = self._extras
        self.finish(reason, fields, is_signed=bool(self._details or self._extras))


class OpenAIChat(Wire):
    reader = ChatReader
    history_key = "messages"

    @property
    def path(self) -> str:
        return "/chat/completions"

    def envelope(self, context: Context, cache_key: str | None) -> Json:
        request: Json = {"model": self.target.model, "stream": True, "stream_options": {"include_usage": True}}
        if context.tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in context.tools]
        return request

    def opening(self, context: Context) -> list[Json]:
        return [{"role": "system", "content": context.system}]

    def effort_fields(self, effort: Effort) -> Json:
        return {"reasoning_effort": effort}

    def limit_fields(self, tokens: int) -> Json:
        return {"max_tokens": tokens}

    def constraint(self, schema: Json) -> Json:
        return {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema, "strict": True},
            }
        }

    def input(self, entry: Input, previous: Entry | None) -> list[Json]:
        images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in entry.images]
        message = {"role": "user", "content": [*images, {"type": "text", "text": entry.text}] if images else entry.text}
        wants_filler = self.traits.wants_alternation or self.context.has_fillers
        if previous is None or isinstance(previous, Reply) or not wants_filler:
            return [message]
        return [{"role": "assistant", "content": NO_REPLY}, message]

    def reply(self, reply: Reply) -> list[Json]:
        message: Json = {"role": "assistant", "content": reply.content}
        if self.traits.wants_reasoning:
            message["reasoning_content"] = ""
        message |= self.own_fields(reply)
        extras = message.pop("extra_content", {})
        for position, call in enumerate(reply.calls):
            function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
            rendered: dict[str, Any] = {"id": self.call_id(call.id), "type": "function", "function": function}
            if extra := extras.get(str(position)):
                rendered["extra_content"] = extra
            message.setdefault("tool_calls", []).append(rendered)
        return [message]

    def results(self, results: list[ToolResult]) -> list[Json]:
        messages = [{"role": "tool", "tool_call_id": self.call_id(each.call), "content": each.text} for each in results]
        return [*messages, *(self.input(shown, results[-1]) if (shown := images_of(results)) else ())]


def _filtered(choice: Json) -> str:
    """The categories for which Azure says that it has stopped a reply."""
    results = choice.get("content_filter_results") or {}
    return ", ".join(name for name, result in results.items() if isinstance(result, dict) and result.get("filtered"))


def _is_whole(call: DraftCall) -> bool:
    last_piece = next((piece for piece in reversed(call.pieces) if piece.strip()), "")
    if not last_piece.rstrip().endswith("}"):
        return False
    try:
        msgspec.json.decode(call.arguments, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
