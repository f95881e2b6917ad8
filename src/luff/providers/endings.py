"""How a reply ended. Every format's reasons are read here, and every reply is judged here.

A reply counts only if its provider says that it is whole, and it holds words or a call. One that reached the output
limit with something in it can be continued. Any other is a failed request, and nothing in it is acted on.
"""

from collections.abc import Collection

from luff.core.text import one_line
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


def ending_for(reason: str) -> Ending:
    """What a provider's word for the end of a reply means. A word that is not known does not mean success."""
    return next((ending for ending, reasons in _REASONS.items() if reason.lower() in reasons), "unknown")


def fault_of(
    draft: Draft, tools: Collection[str] = (), *, is_step: bool = False, what: str = "reply"
) -> ModelFailure | None:
    """Why a reply that has ended cannot be used. `tools` are the names of the agent's tools.

    Only the reply of a step can be continued, or can do without words because it has calls.
    """
    from luff.providers import written_calls

    text = draft.text
    is_blank = not (is_step and draft.calls) and not text.strip()
    match draft.finish:
        case "refusal":
            return refusal(draft.reason, draft.explanation)
        case "window":
            return ModelFailure("context_overflow", "the window filled up in the middle of the reply", scope="reply")
        case "unknown":
            return incomplete(f"the {what} broke off, with the reason {one_line(draft.reason, 60)}")
        case "length" if is_blank:
            return incomplete(f"the {what} reached the output limit before it said anything")
        case "length" if not is_step:
            return incomplete(f"the {what} reached the output limit before its end")
    if is_blank:
        return incomplete(
            f"the {what} held only thinking" if draft.size and not draft.calls else f"the {what} was empty"
        )
    if not draft.calls and written_calls.has_one(text, tools):
        return incomplete(f"the {what} had a tool call written as text, which runs nothing")
    return None


def incomplete(reason: str) -> ModelFailure:
    return ModelFailure("incomplete", reason, scope="reply")


def refusal(category: str, explanation: str) -> ModelFailure:
    named = f" ({one_line(category, 60)})" if category else ""
    said = f": {one_line(explanation, 400)}" if explanation.strip() else ""
    return ModelFailure("refused", f"the provider's policy stopped it{named}{said}", scope="reply")
