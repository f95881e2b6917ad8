"""What the runtime needs of a model."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Container, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from luff.core.chain import FailureKind, Refusal, Scope
from luff.core.conversation import Call, Context, Entry, Opaque, Usage, storable
from luff.core.effort import Effort
from luff.core.events import Event, Notice, TextDelta, ThinkingDelta
from luff.prompts import Profile
from luff.providers import tagged_thinking

# What the provider says of a reply's end: it is whole, it reached the output limit, it filled the window, it was
# refused, or something else.
Ending: TypeAlias = Literal["stop", "length", "window", "refusal", "unknown"]

MAX_REPLY_CHARACTERS = 4_000_000  # with its thinking and its calls
# Each time that a reply has grown by this much, the runtime is woken to weigh it against the budgets.
WEIGHED_EVERY_CHARACTERS = 4000

# Among a reply's opaque fields: the calls that were repaired, by id, as the model wrote them.
AS_WRITTEN = "as_written"


class ModelFailure(Exception):
    """A request failed. `retry_after` is the delay in seconds that the server asked for."""

    def __init__(
        self,
        kind: FailureKind,
        reason: str,
        retry_after: float | None = None,
        scope: Scope = "model",
        refused: Refusal | None = None,
    ) -> None:
        super().__init__(reason)
        self.kind: FailureKind = kind
        self.reason, self.retry_after = reason, retry_after
        self.scope: Scope = scope
        self.refused: Refusal | None = refused


class DraftCall:
    def __init__(self, id: str = "", name: str = "", arguments: str = "") -> None:
        self.id, self.name, self.pieces = id, name, [arguments]

    @property
    def arguments(self) -> str:
        """JSON, which may be incomplete or broken."""
        return "".join(self.pieces)


class Source(Protocol):
    """Where a reply comes from. While reading is paused, what arrives waits in the system's buffers."""

    def pause_reading(self) -> None: ...

    def resume_reading(self) -> None: ...


class Draft:
    """A reply as it arrives. A model fills it in, and the runtime takes from it at its own pace."""

    def __init__(self, on_news: Callable[[], None] = lambda: None) -> None:
        self.begun = False
        self.calls: list[DraftCall] = []
        self.opaque: Opaque | None = None
        self.finish: Ending | None = None
        self.reason = ""  # the provider's own word for the ending, or for the category of a refusal
        self.explanation = ""  # of a refusal
        self.size = 0  # in characters: its text, its thinking and its calls
        self.usage: Usage | None = None
        self.source: Source | None = None  # while the reply is read from one
        self._text: list[str] = []
        self._said: list[str] = []
        self._splitter = tagged_thinking.Splitter()
        self._news: list[tuple[type[TextDelta | ThinkingDelta | Notice], list[str]]] = []
        self._on_news = on_news

    @property
    def text(self) -> str:
        return storable("".join(self._text) + self._splitter.held_answer)

    @property
    def text_with_thinking(self) -> str | None:
        """The text as the model wrote it, if that began with thinking between tags."""
        return storable("".join(self._said)) if self._splitter.has_found_any else None

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def begin(self) -> None:
        """Note that the model has started to answer."""
        if not self.begun:
            self.begun = True
            self._on_news()

    def say(self, text: str) -> None:
        if text:
            self.count(text)
            self.begin()
            self._said.append(text)
            self._add_parted(*self._splitter.feed(text))

    def think(self, text: str) -> None:
        if text:
            self.count(text)
            self.begin()
            self._add(ThinkingDelta, text)

    def add_arguments(self, call: DraftCall, piece: str) -> None:
        self.count(piece)
        call.pieces.append(piece)

    def count(self, text: str) -> None:
        """Note that the model has written this too. Raises `ModelFailure` once the reply is over its limit."""
        if not isinstance(text, str):
            raise TypeError(f"{text!r} is not text")
        before, self.size = self.size, self.size + len(text)
        if self.size > MAX_REPLY_CHARACTERS:
            raise runaway(f"the reply went past {MAX_REPLY_CHARACTERS:,} characters")
        if self.size // WEIGHED_EVERY_CHARACTERS > before // WEIGHED_EVERY_CHARACTERS:
            self._on_news()

    def warn(self, text: str) -> None:
        self._news.append((Notice, [text]))

    def take_news(self) -> list[Event]:
        """What has arrived since the last call, with runs of one kind joined."""
        if self.finish:
            self._add_parted(*self._splitter.end())
        news, self._news = self._news, []
        return [kind(storable("".join(pieces))) for kind, pieces in news]

    def finished_calls(self, taken: Container[str], salt: int) -> tuple[Call, ...]:
        """The calls, with ids that every provider's character rules allow and that are not `taken`."""
        calls: dict[str, Call] = {}
        for position, draft in enumerate(self.calls):
            id = str(draft.id)
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", id) or id in taken or id in calls:
                id = short_id(f"{salt}/{position}")
            name = re.sub(r"[^A-Za-z0-9_-]", "_", str(draft.name))[:64] or "unnamed"
            if self.finish == "length" and draft is self.calls[-1]:
                calls[id] = Call(id, name, {}, _CUT_SHORT)
            else:
                calls[id] = _call(id, name, storable(draft.arguments))
        return tuple(calls.values())

    def opaque_beside(self, written: Sequence[Call], repaired: Sequence[Call]) -> Opaque | None:
        """A signature may cover a call, so the model that signed it is to get back the call that it wrote."""
        changed = [call for call, other in zip(written, repaired, strict=True) if call != other]
        if not (self.opaque and changed):
            return self.opaque
        as_written = {call.id: {"name": call.name, "arguments": call.arguments} for call in changed}
        return replace(self.opaque, fields=self.opaque.fields | {AS_WRITTEN: as_written})

    def _add_parted(self, thinking: str, answer: str) -> None:
        self._add(ThinkingDelta, thinking)
        self._add(TextDelta, answer)
        self._text.append(answer)

    def _add(self, kind: type[TextDelta | ThinkingDelta], text: str) -> None:
        if not text:
            return
        if not self._news:
            self._on_news()
        if self._news and self._news[-1][0] is kind:
            self._news[-1][1].append(text)
        else:
            self._news.append((kind, [text]))


class RequestOptions(Struct, frozen=True):
    effort: Effort | None = None  # None leaves it to the provider.
    is_quick: bool = False  # It has a deadline of a second or two, so thinking is turned off or down.
    only_refreshes: bool = False  # It repeats the last request to keep that in the cache, and nothing is generated.
    prompt_tokens: int = 0  # about
    output_limit: int | None = None  # in the place of the model's own


PLAIN = RequestOptions()


class Chat(Protocol):
    """One conversation with a model. Its history only ever grows, so work done on a prefix can be kept."""

    async def reply(self, history: Sequence[Entry], draft: Draft, options: RequestOptions = PLAIN) -> None:
        """Fill in `draft`, or raise `ModelFailure`. Cancelling this must close the request."""


class Model(Protocol):
    name: str
    window: int
    profile: Profile

    def chat(self, context: Context, cache_key: str | None) -> Chat:
        """With no `cache_key` it is for one quick request: nothing is cached, and no thinking is asked for."""

    async def cost(self, usage: Usage) -> float | None: ...

    async def close(self) -> None: ...


def runaway(what: str) -> ModelFailure:
    """For a reply that is over one of Luff's limits. The model is not asked for another like it."""
    return ModelFailure("incomplete", f"{what}, which is the limit", scope="reply", refused="retry")


async def priced(model: Model, usage: Usage) -> Usage:
    return usage if usage.cost is not None else replace(usage, cost=await model.cost(usage))


def short_id(seed: str) -> str:
    """Nine letters and digits: the one form of call id that every provider accepts."""
    return hashlib.sha256(seed.encode()).hexdigest()[:9]


_CUT_SHORT = (
    "Not run: your reply reached its output limit in the middle of this call. "
    "Send less at once, for example by writing a large file in several parts."
)


def _call(id: str, name: str, arguments: str) -> Call:
    try:
        return Call(id, name, msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any] | None) or {})
    except (msgspec.DecodeError, RecursionError) as error:
        problem = str(error)
    from luff.providers import loose_json

    with contextlib.suppress(ValueError):
        meant = loose_json.read(arguments)
        if isinstance(meant, str):  # It was encoded twice.
            meant = loose_json.read(meant)
        if isinstance(meant, dict):
            repair = f"The arguments were not a JSON object ({problem}), and were taken for the one that they spelled."
            return Call(id, name, meant, repairs=(repair,))
    return Call(
        id, name, {}, f"Not run: the arguments are not a JSON object ({problem}). They began: {arguments[:200]}"
    )
