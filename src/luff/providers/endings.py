"""How a reply ended. Every format's reasons are read here, and every reply is judged here.

A reply counts only if its provider says that it is whole, and it holds words or a call. One that reached the output
limit with something in it can be continued. Any other is a failed request, and nothing in it is acted on.
"""

import re
from collections.abc import Collection

from luff.core.summary import one_line
from luff.providers.base import Draft, Ending, ModelFailure

# In lower case. Compatible servers borrow each other's words, so one table serves all the formats.
_REASONS: dict[Ending, set[str]] = {
    "stop": {"stop", "end_turn", "stop_sequence", "tool_calls", "tool_call", "tool_use", "function_call"}
    | {"completed", "complete", "end", "eos", "eos_token"},
    "length": {"length", "model_length", "max_tokens", "max_output_tokens", "continuation"},
    "window": {"model_context_window_exceeded"},
    "refusal": {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive", "safety"}
    | {"recitation", "language", "blocklist", "prohibited_content", "spii", "escalation", "model_armor"}
    | {"pup_limited_disabled", "image_safety", "image_prohibited_content", "image_recitation"},
}

_CODE = re.compile(r"^ {0,3}```.*?(?:^ {0,3}```|\Z)|`[^`\n]+`", re.DOTALL | re.MULTILINE)
# What chat templates put before a call. A server that does not parse it passes it on as text.
_CALL_MARK = re.compile(r"<tool_call>|<function=|<invoke name=|\[TOOL_CALLS\]|<[|\uff5c]tool[_\u2581]call")
_CALL_AS_JSON = re.compile(r'\s*(?:```\w*\s*)?\[?\s*\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters)"\s*:')


def ending_for(reason: str) -> Ending:
    """What a provider's word for the end of a reply means. A word that is not known does not mean success."""
    return next((ending for ending, reasons in _REASONS.items() if reason.lower() in reasons), "unknown")


def fault_of(
    draft: Draft, tools: Collection[str] = (), *, may_continue: bool = False, what: str = "reply"
) -> ModelFailure | None:
    """Why a reply that has ended cannot be used. `tools` are the names of those that its request offered."""
    is_blank = not (draft.calls or draft.text.strip())
    match draft.finish:
        case "refusal":
            return refusal(draft.reason, draft.explanation)
        case "window":
            return ModelFailure("context_overflow", "the window filled up in the middle of the reply", scope="reply")
        case "unknown":
            return incomplete(f"the {what} broke off, with the reason {one_line(draft.reason, 60)}")
        case "length" if is_blank:
            return incomplete(f"the {what} reached the output limit before it said anything")
        case "length" if not may_continue:
            return incomplete(f"the {what} reached the output limit before its end")
    if is_blank:
        return incomplete(f"the {what} held only thinking" if draft.size else f"the {what} was empty")
    if not draft.calls and (name := _call_written_as_text(draft.text, tools)):
        return incomplete(f"the {what} had a call of {name} written as text, which runs nothing")
    return None


def incomplete(reason: str) -> ModelFailure:
    return ModelFailure("incomplete", reason, scope="reply")


def refusal(category: str, explanation: str) -> ModelFailure:
    named = f" ({one_line(category, 60)})" if category else ""
    said = f": {one_line(explanation, 400)}" if explanation.strip() else ""
    return ModelFailure("refused", f"the provider's policy stopped it{named}{said}", scope="reply")


def _call_written_as_text(text: str, tools: Collection[str]) -> str | None:
    """The tool that the text tries to call. A call that is quoted as code in a longer reply is only an example."""
    if (as_json := _CALL_AS_JSON.match(text)) and as_json[1] in tools and text.rstrip("` \n").endswith(("}", "]")):
        return as_json[1]
    prose = _CODE.sub("", text)
    for mark in _CALL_MARK.finditer(prose):
        for word in re.findall(r"[\w-]+", prose[mark.end() : mark.end() + 120])[:8]:
            if word in tools:
                return str(word)
    return None
