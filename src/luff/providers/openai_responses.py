"""OpenAI's Responses, with nothing stored at the provider."""

import msgspec

from luff.core.conversation import Context, Entry, Image, Input, Reply, ToolResult
from luff.core.effort import Effort
from luff.providers.base import Draft, DraftCall
from luff.providers.target import Target
from luff.providers.wire import Json, Reader, StreamError, Wire, data_url, openai_usage


class ResponsesReader(Reader):
    def __init__(self, target: Target, draft: Draft) -> None:
        super().__init__(target, draft)
        self._items: list[Json] = []
        self._said = self._thought = False  # whether the open item's text has come in deltas

    def feed(self, data: bytes) -> None:
        match event := msgspec.json.decode(data):
            case {"type": "response.output_text.delta", "delta": str(text)}:
                self._said = True
                self.draft.say(text)
            case {"type": "response.refusal.delta", "delta": str(text)}:
                self.add_to_refusal(text)
            case {"type": "response.function_call_arguments.delta", "delta": str(text)}:
                self.draft.count(text)
            case {
                "type": "response.reasoning_summary_text.delta" | "response.reasoning_text.delta",
                "delta": str(text),
            }:
                self._thought = True
                self.draft.think(text)
            case {"type": "response.reasoning_summary_part.added"} if self._thought:
                self.draft.think("\n\n")
            case {"type": "response.output_item.added"}:
                self.draft.begin()
            case {"type": "response.output_item.done", "item": item}:
                self._item(item)
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": response}:
                self._end({"status": event["type"].removeprefix("response."), **response})
            case {"error": error} if error:
                raise StreamError(error)
            case {"type": "error"}:
                raise StreamError(event)
            case {"object": "response"}:
                self._end(event)

    def _item(self, item: Json) -> None:
        """Only a finished item is sure to have all of its arguments, or of its encrypted reasoning."""
        kept = {key: item[key] for key in ("id", "phase") if item.get(key)}
        match item.get("type"):
            case "message":
                parts = item.get("content") or ()
                if not self._refusal and (refusal := "".join(part.get("refusal") or "" for part in parts)):
                    self.add_to_refusal(refusal)
                text = "".join(part.get("text") or "" for part in parts)
                self.draft.say("" if self._said else text)
                self._items += [{**kept, "text": text}] if text.strip() else []
            case "function_call":
                self._items.append({**kept, "call": len(self.draft.calls)})
                arguments = str(item.get("arguments") or "")
                self.draft.calls.append(DraftCall(item.get("call_id") or "", item["name"], arguments))
            case "reasoning":
                summary = item.get("summary") or []
                if not self._thought:
                    self.draft.think("\n\n".join(part.get("text", "") for part in summary or item.get("content") or ()))
                if blob := item.get("encrypted_content"):
                    self._items.append({**kept, "type": "reasoning", "summary": summary, "encrypted_content": blob})
                self._thought = False

    def _end(self, response: Json) -> None:
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details") or {}
            self.draft.usage = openai_usage(usage.get("input_tokens"), usage.get("output_tokens"), details)
        if response.get("error") or response.get("status") == "failed":
            raise StreamError(response.get("error") or {"message": "the response failed"})
        if not self._items:
            for item in response.get("output") or ():
                self._item(item)
        # Reasoning is refused without the item that followed it, and an item's id without the reasoning before it.
        items = self._items
        while items and "encrypted_content" in items[-1]:
            items.pop()
        if not any("encrypted_content" in item for item in items):
            items = [{key: value for key, value in item.items() if key != "id"} for item in items]
        wanted = any(item.keys() & {"encrypted_content", "phase"} for item in items)
        reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status") or "completed"
        self.finish(reason, {"items": items} if wanted else {})


class OpenAIResponses(Wire):
    reader = ResponsesReader
    history_key = "input"

    @property
    def path(self) -> str:
        return "/responses"

    def envelope(self, context: Context, cache_key: str | None) -> Json:
        request: Json = {"model": self.target.model, "stream": True, "store": False, "instructions": context.system}
        if not self.target.model.startswith("gpt-4"):  # Those do not reason, and refuse to be asked for it.
            request["include"] = ["reasoning.encrypted_content"]
        if context.tools:  # Strict schemas, which are the default here, have no optional parameters.
            request["tools"] = [
                {"type": "function", **msgspec.structs.asdict(tool), "strict": False} for tool in context.tools
            ]
        return request

    def effort_fields(self, effort: Effort) -> Json:
        return {"reasoning": {"effort": effort}}

    def effort_change(self, effort: Effort, previous: Entry | None) -> list[Json]:
        return [{"type": "configuration_update", **self.effort_fields(effort)}]

    def limit_fields(self, tokens: int) -> Json:
        return {"max_output_tokens": tokens}

    def constraint(self, schema: Json) -> Json:
        return {"text": {"format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": True}}}

    def input(self, entry: Input, previous: Entry | None) -> list[Json]:
        return [{"type": "message", "role": "user", "content": _content(entry.text, entry.images)}]

    def reply(self, reply: Reply) -> list[Json]:
        text = [{"text": reply.content}] if reply.content.strip() else []
        layout = self.own_fields(reply).get("items") or [*text, *({"call": i} for i in range(len(reply.calls)))]
        return [self._item(dict(item), reply) for item in layout]

    def results(self, results: list[ToolResult]) -> list[Json]:
        return [
            {
                "type": "function_call_output",
                "call_id": self.call_id(each.call),
                "output": _content(each.text, each.images),
            }
            for each in results
        ]

    def _item(self, item: Json, reply: Reply) -> Json:
        if "call" in item:
            call = reply.calls[item.pop("call")]
            made = {"call_id": self.call_id(call.id), "arguments": msgspec.json.encode(call.arguments).decode()}
            return {"type": "function_call", "name": call.name, **made, **item}
        if (text := item.pop("text", None)) is None:
            return item
        if "id" in item:
            item |= {"status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}
        return {"type": "message", "role": "assistant", "content": text, **item}


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    shown = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    return [*shown, {"type": "input_text", "text": text}] if shown else text
