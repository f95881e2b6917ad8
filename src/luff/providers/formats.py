"""Which wire format a target speaks. Only the ones that are used are imported."""

from luff.providers.target import Target
from luff.providers.wire import Wire


def wire_for(target: Target) -> type[Wire]:
    if target.cloud == "vertex":
        from luff.providers.vertex import VertexClaude, VertexGemini

        return VertexClaude if target.api == "anthropic" else VertexGemini
    if target.api == "anthropic":
        from luff.providers.anthropic import Anthropic

        return Anthropic
    if target.api == "gemini":
        from luff.providers.gemini import Gemini

        return Gemini
    if target.api == "openai-responses":
        from luff.providers.openai_responses import OpenAIResponses

        return OpenAIResponses
    from luff.providers.openai_chat import OpenAIChat

    return OpenAIChat
