"""The server's side of Anthropic's Messages, with thinking bound to all that stands before it."""

from collections.abc import Iterator

from luff.testing.formats import Exchange, Json, halves
from luff.testing.script import Fail, Request, ScriptedCall, Think

_ERRORS = {401: "authentication_error", 402: "billing_error", 404: "not_found_error", 429: "rate_limit_error"}
_ERRORS |= {400: "invalid_request_error", 503: "overloaded_error", 529: "overloaded_error"}


class Messages(Exchange):
    base_path, path = "", "/v1/messages"

    def __init__(self, request: Request, signer: str = "") -> None:
        super().__init__(request, signer)
        self._index, self._stop_reason = -1, "end_turn"
        self._in_text, self.streams = False, request.get("stream") is not False

    def faults(self) -> Iterator[str]:
        messages = self.request["messages"]
        if (
            self.request["max_tokens"] < self.streams
            or messages[0]["role"] != "user"
            or messages[-1]["role"] == "assistant"
        ):
            yield "max_tokens must be positive in a stream, and the messages must begin and end with the user's"
        unanswered: list[str] = []
        for position, message in enumerate(messages):
            place = f"messages.{position}"
            if not (message["content"] or message.get("output_config")):
                yield f"{place} is empty"
            if unanswered and messages[position - 1]["role"] == "user":
                yield f"{place}: the results of {', '.join(unanswered)} had to be in the message before"
            pending, calls = unanswered, []
            for block in message["content"]:
                if block["type"] == "tool_result":
                    pending.remove(block["tool_use_id"])
                elif pending:
                    yield f"{place}: something comes before the results of {', '.join(pending)}"
                elif block["type"] == "tool_use":
                    calls.append(block["id"])
                    yield from self.id_faults(block["id"], 64)
                elif block["type"] == "text" and not block["text"].strip():
                    yield f"{place} has blank text"
                elif block["type"] == "thinking" and block["signature"] != self._signature(block["thinking"], position):
                    yield f"{place}: invalid `signature` in `thinking` block"
            unanswered = pending + calls
        if unanswered:
            yield f"calls without a result: {', '.join(unanswered)}"

    def part(self, part: str | Think | ScriptedCall) -> list[Json]:
        self.written += 1
        if isinstance(part, str):
            events = [] if self._in_text else self._open({"type": "text", "text": ""})
            deltas = [{"type": "text_delta", "text": part}]
        elif isinstance(part, Think):
            events = self._open({"type": "thinking", "thinking": "", "signature": ""})
            signature = self._signature(part.text, len(self.request["messages"]))
            deltas = [
                {"type": "thinking_delta", "thinking": part.text},
                {"type": "signature_delta", "signature": signature},
            ]
        else:
            events = self._open({"type": "tool_use", "id": part.id, "name": part.name, "input": {}})
            self._stop_reason = "tool_use"
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(part.arguments)]
        self._in_text = isinstance(part, str)
        return events + [{"type": "content_block_delta", "index": self._index, "delta": delta} for delta in deltas]

    def end(self) -> list[Json]:
        ending = {"delta": {"stop_reason": self._stop_reason}, "usage": {"output_tokens": self.written}}
        return [self._between(), {"type": "message_delta", **ending}, {"type": "message_stop"}]

    def whole(self, events: list[Json]) -> Json:
        """Luff asks for no stream only when it refreshes the cache."""
        usage = {"input_tokens": 0, "cache_read_input_tokens": self.read, "output_tokens": 0}
        return {"type": "message", "role": "assistant", "content": [], "stop_reason": "max_tokens", "usage": usage}

    def error(self, fail: Fail) -> Json:
        return {"type": "error", "error": {"type": _ERRORS.get(fail.status, "api_error"), "message": fail.message}}

    def _signature(self, thinking: str, position: int) -> str:
        request = self.request
        return self.sign(thinking, request.get("system"), request.get("tools"), request["messages"][:position])

    def _open(self, block: Json) -> list[Json]:
        before = self._between()
        self._index += 1
        return [before, {"type": "content_block_start", "index": self._index, "content_block": block}]

    def _between(self) -> Json:
        if self._index >= 0:
            return {"type": "content_block_stop", "index": self._index}
        message = {"id": "loopback", "type": "message", "role": "assistant", "model": self.request["model"]}
        usage = {"input_tokens": self.read, "output_tokens": 0}
        return {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
