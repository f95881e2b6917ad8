"""Google's Gemini API."""

import urllib.parse

import msgspec

from luff.core.conversation import Context, Entry, Input, Reply, ToolResult
from luff.core.effort import Effort
from luff.providers.base import Draft, DraftCall, ModelFailure
from luff.providers.target import Target
from luff.providers.wire import Json, Reader, StreamError, Wire, images_of, usage_of

# What Google accepts in place of a signature, on a call that one of its models did not make.
UNSIGNED = "skip_thought_signature_validator"


class GeminiReader(Reader):
    def __init__(self, target: Target, draft: Draft) -> None:
        super().__init__(target, draft)
        self._parts: list[Json] = []
        self._unsigned: list[str] = []  # the text since the last of those

    def feed(self, data: bytes) -> None:
        chunk = msgspec.json.decode(data)
        if error := chunk.get("error"):
            raise StreamError(error)
        if (usage := chunk.get("usageMetadata") or {}).get("promptTokenCount"):
            output = (usage.get("candidatesTokenCount") or 0) + (usage.get("thoughtsTokenCount") or 0)
            self.draft.usage = usage_of(usage["promptTokenCount"], output, usage.get("cachedContentTokenCount"), 0)
        if (feedback := chunk.get("promptFeedback") or {}).get("blockReason"):
            self.refuse(feedback["blockReason"], feedback.get("blockReasonMessage") or "")
        for candidate in (chunk.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._part(part)
            if (reason := candidate.get("finishReason")) not in (None, "", "FINISH_REASON_UNSPECIFIED"):
                self._finish(reason)
                self.draft.explanation = self.draft.explanation or str(candidate.get("finishMessage") or "")

    def _part(self, part: Json) -> None:
        """A signature must go back on the very part that it came on."""
        signature = {"thoughtSignature": part["thoughtSignature"]} if part.get("thoughtSignature") else {}
        text, thought = part.get("text") or "", {"thought": True} if part.get("thought") else {}
        (self.draft.think if thought else self.draft.say)(text)
        if call := part.get("functionCall"):
            self._keep({"call": len(self.draft.calls), **signature})
            arguments = msgspec.json.encode(call.get("args") or {}).decode()
            self.draft.count(arguments)
            self.draft.calls.append(DraftCall(call.get("id") or "", call["name"], arguments))
            self.draft.begin()
        elif signature:
            self._keep({"text": text, **thought, **signature})
        elif not thought:
            self._unsigned.append(text)

    def _keep(self, *parts: Json) -> None:
        text, self._unsigned = "".join(self._unsigned), []
        self._parts += [{"text": text}, *parts] if text else parts

    def _finish(self, reason: str) -> None:
        if reason == "MISSING_THOUGHT_SIGNATURE":
            raise ModelFailure("bad_request", f"the reply ended with {reason}", refused="signature")
        self._keep()
        signed = any("thoughtSignature" in part for part in self._parts)
        spoke = self.draft.calls or self.draft.text.strip()
        self.finish(reason, {"parts": self._parts} if signed and spoke else {})


class Gemini(Wire):
    reader = GeminiReader
    history_key = "contents"

    @property
    def path(self) -> str:
        model = urllib.parse.quote(self.target.model.removeprefix("models/"), safe="")
        return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if self.target.streams else 'generateContent'}"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def envelope(self, context: Context, cache_key: str | None) -> Json:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in context.tools
        ]
        tools = {"tools": [{"functionDeclarations": declarations}]} if declarations else {}
        return {"systemInstruction": {"parts": [{"text": context.system}]}, **tools}

    def effort_fields(self, effort: Effort) -> Json:
        return {
            "generationConfig": {"thinkingConfig": {"thinkingLevel": "XHIGH" if effort == "max" else effort.upper()}}
        }

    def limit_fields(self, tokens: int) -> Json:
        return {"generationConfig": {"maxOutputTokens": tokens}}

    def constraint(self, schema: Json) -> Json:
        return {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}

    def input(self, entry: Input, previous: Entry | None) -> list[Json]:
        images = [{"inlineData": {"mimeType": image.media_type, "data": image.data}} for image in entry.images]
        return [{"role": "user", "parts": [*images, {"text": entry.text}]}]

    def reply(self, reply: Reply) -> list[Json]:
        text = [{"text": reply.content}] if reply.content.strip() else []
        layout = self.own_fields(reply).get("parts") or [*text, *({"call": i} for i in range(len(reply.calls)))]
        parts = [dict(part) for part in layout]
        for part in parts:
            if (position := part.pop("call", None)) is not None:
                call = reply.calls[position]
                part["functionCall"] = {"id": self.call_id(call.id), "name": call.name, "args": call.arguments}
            if position == 0:
                part.setdefault("thoughtSignature", UNSIGNED)
        return [{"role": "model", "parts": parts}]

    def results(self, results: list[ToolResult]) -> list[Json]:
        responses = [
            {
                "id": self.call_id(result.call),
                "name": self.name_of(result),
                "response": {"error" if result.is_error else "output": result.text},
            }
            for result in results
        ]
        content = {"role": "user", "parts": [{"functionResponse": response} for response in responses]}
        # Gemini mistakes the role of a content that has anything else beside its responses.
        return [content, *(self.input(shown, None) if (shown := images_of(results)) else ())]
