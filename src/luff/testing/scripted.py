"""A scripted model that runs in this process."""

import json
import time
from collections.abc import Iterable, Sequence

from luff.core.conversation import Context, Entry, Usage
from luff.prompts import Profile
from luff.providers.base import PLAIN, Chat, Draft, RequestOptions
from luff.providers.failures import classify
from luff.providers.openai_chat import OpenAIChat
from luff.providers.target import DEFAULT_WINDOW, Target
from luff.testing.chat import ChatCompletions
from luff.testing.script import Fail, Gate, Raw, Script, Step


class ScriptedModel:
    """Give it to `Agent` as the model.

    `requests` holds each request as an OpenAI Chat body. One that a real provider would refuse is refused here too,
    and the reason is added to `rejections`.
    """

    def __init__(self, steps: Iterable[Step], *, name: str = "scripted", window: int = DEFAULT_WINDOW) -> None:
        self._script, self._target = Script(steps), Target("test", name, "openai-chat", "")
        self.name, self.window, self.profile = self._target.name, window, Profile()
        self.requests, self.rejections = self._script.requests, self._script.rejections

    def chat(self, context: Context, cache_key: str | None) -> Chat:
        return _ScriptedChat(self._script, OpenAIChat(self._target, context, cache_key))

    async def cost(self, usage: Usage) -> float | None:
        return None

    async def close(self) -> None:
        """It holds nothing open, so one script can serve several agents in turn."""


class _ScriptedChat:
    def __init__(self, script: Script, wire: OpenAIChat) -> None:
        self._script, self._wire = script, wire

    async def reply(self, history: Sequence[Entry], draft: Draft, options: RequestOptions = PLAIN) -> None:
        request = json.loads(self._wire.body(history, options))
        exchange, reader = ChatCompletions(request), self._wire.new_reader(draft)
        for part in self._script.respond(request, exchange.fault()):
            if isinstance(part, Gate):
                await part.stop()
            elif isinstance(part, Fail):
                headers = {name.lower(): value for name, value in part.headers.items()}
                raise classify(part.status, json.dumps(exchange.error(part)).encode(), headers, time.time())
            elif isinstance(part, Raw):
                raise TypeError("only LoopbackProvider can send a Raw response")
            else:
                for event in exchange.part(part):
                    reader.feed(json.dumps(event).encode())
        for event in exchange.end():
            reader.feed(json.dumps(event).encode())
