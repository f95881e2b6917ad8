"""A reply as the events of each provider's format. Each takes the reply's number, its words, and a call or None."""

import json


def chat(number, words, call):
    def event(delta, finish=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {
            "id": f"c{number}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "mock",
            "choices": [choice],
            **more,
        }

    yield event({"role": "assistant"})
    yield from (event({"content": word}) for word in words)
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        yield event({"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]})
    yield event(
        {}, "tool_calls" if call else "stop", usage={"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    )
    yield "[DONE]"


def responses(number, words, call):
    message, place = {"type": "message", "id": f"m{number}", "role": "assistant", "content": []}, {"output_index": 0}
    yield {"type": "response.created", "response": {"id": f"r{number}"}}
    if words:
        yield {"type": "response.output_item.added", "item": message, **place}
        for word in words:
            yield {
                "type": "response.output_text.delta",
                "item_id": message["id"],
                "content_index": 0,
                "delta": word,
                **place,
            }
        whole = message | {"content": [{"type": "output_text", "text": "".join(words)}]}
        yield {"type": "response.output_item.done", "item": whole, **place}
    if call:
        item = {"id": f"f{number}", "call_id": f"call_{number}", "name": call.name}
        item |= {"type": "function_call", "arguments": json.dumps(call.arguments)}
        yield {"type": "response.output_item.done", "output_index": 1 if words else 0, "item": item}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    yield {"type": "response.completed", "response": {"id": f"r{number}", "usage": usage}}


def messages(number, words, call):
    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    if words:
        yield from block(0, {"type": "text", "text": ""}, ({"type": "text_delta", "text": word} for word in words))
    if call:
        start = {"type": "tool_use", "id": f"toolu_{number}", "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        yield from block(1 if words else 0, start, [delta])
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def gemini(number, words, call):
    def event(part, **more):
        return {"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, **more}]}

    yield from (event({"text": word}) for word in words)
    last = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": ""}
    yield event(last, finishReason="STOP") | {"usageMetadata": {"promptTokenCount": 10, "totalTokenCount": 15}}


# By the end of the request's path.
FORMATS = {"/completions": chat, "/responses": responses, "/messages": messages, ":streamGenerateContent": gemini}
