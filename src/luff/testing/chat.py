"""The server's side of OpenAI Chat, as strict as the strictest real ones."""

import json
import re
from collections.abc import Iterator

from luff.testing.formats import Exchange, Json, halves
from luff.testing.script import Request, ScriptedCall, Think

_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "reasoning_content", "reasoning", "reasoning_details"}


class ChatCompletions(Exchange):
    base_path, path = "/v1", "/chat/completions"

    def __init__(self, request: Request, signer: str = "") -> None:
        super().__init__(request, signer)
        self._calls = 0

    def faults(self) -> Iterator[str]:
        if self.request.get("tools") == []:
            yield "tools must not be an empty list"
        for tool in self.request.get("tools", ()):
            if not re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"], re.ASCII):
                yield f"{tool['function']['name']!r} is not a valid tool name"
        messages = self.request["messages"]
        unanswered: list[str] = []
        expected = "user"
        for position, message in enumerate(messages):
            role, calls, place = message["role"], message.get("tool_calls"), f"messages[{position}]"
            if role == "tool":
                if message["tool_call_id"] not in unanswered:
                    yield f"{place} is a result, and no unanswered call before it has its id"
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                yield f"{place} comes before the results of {', '.join(unanswered)}"
            if (role == "system" and position) or message.keys() - _FIELDS:
                yield f"{place} is a system message that is not the first, or has an unknown field"
            content = message["content"]
            if not (content.strip() or calls if isinstance(content, str) else role == "user" and content):
                yield f"{place} has no content"
            # Mistral's template counts neither calls nor results.
            if "stral" in self.request["model"] and role in ("user", "assistant") and not calls:
                if role != expected:
                    yield f"{place}: roles must alternate between user and assistant"
                expected = "assistant" if role == "user" else "user"
            for call in calls or ():
                yield from self.id_faults(call["id"], 40)
                if not isinstance(json.loads(call["function"]["arguments"]), dict):
                    yield f"{place}: a call's arguments must be a JSON object"
                unanswered.append(call["id"])
        if unanswered:
            yield f"calls without a result: {', '.join(unanswered)}"
        if messages[-1]["role"] not in ("user", "tool"):
            yield "the last message must be the user's or a result"

    def part(self, part: str | Think | ScriptedCall) -> list[Json]:
        if isinstance(part, str):
            return [self._delta({"content": part})]
        if isinstance(part, Think):
            return [self._delta({"reasoning_content": part.text})]
        index, self._calls = self._calls, self._calls + 1
        head: Json = {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": ""}}
        pieces = [{"function": {"arguments": half}} for half in halves(part.arguments)]
        return [self._delta({"tool_calls": [{"index": index, **piece}]}) for piece in (head, *pieces)]

    def end(self) -> list[Json]:
        usage = {
            "prompt_tokens": self.read,
            "completion_tokens": self.written,
            "total_tokens": self.read + self.written,
        }
        return [self._delta({}, "tool_calls" if self._calls else "stop"), self._chunk([], usage=usage)]

    def frame(self, event: Json) -> bytes:
        return super().frame(event) + (b"data: [DONE]\n\n" if "usage" in event else b"")

    def _delta(self, delta: Json, finish: str | None = None) -> Json:
        self.written += 1
        return self._chunk([{"index": 0, "delta": delta, "finish_reason": finish}])

    def _chunk(self, choices: list[Json], **more: object) -> Json:
        head = {"id": "loopback", "object": "chat.completion.chunk", "created": 0, "model": self.request["model"]}
        return {**head, "choices": choices, **more}
