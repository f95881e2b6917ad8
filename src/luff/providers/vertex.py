"""Claude and Gemini on Vertex AI, whose base URL ends with the model's publisher."""

import urllib.parse

from luff.core.conversation import Context
from luff.providers.anthropic import CLOUD_VERSION, Anthropic
from luff.providers.base import RequestOptions
from luff.providers.gemini import Gemini
from luff.providers.wire import Json


class VertexClaude(Anthropic):
    def path_for(self, options: RequestOptions) -> str:
        model = urllib.parse.quote(self.target.model, safe="@")
        return f"/models/{model}:{'rawPredict' if options.only_refreshes else 'streamRawPredict'}"

    def headers(self, key: str | None) -> dict[str, str]:
        return {name: value for name, value in super().headers(key).items() if name != "anthropic-version"}

    def envelope(self, context: Context, cache_key: str | None) -> Json:
        request = super().envelope(context, cache_key)
        del request["model"]
        return request | {"anthropic_version": CLOUD_VERSION}


class VertexGemini(Gemini):
    def path_for(self, options: RequestOptions) -> str:
        return self.path.removeprefix("/v1beta")
