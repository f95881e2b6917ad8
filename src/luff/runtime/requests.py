"""One request to the model: its reply is journaled as it streams, and ends whole, cut or discarded."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from luff import prompts
from luff.core import events as ev
from luff.core.conversation import Context, Finish, Input, Usage, estimate_tokens, storable
from luff.core.events import Event
from luff.core.features import budget, compaction
from luff.core.features.compaction import Compact
from luff.core.policy import TurnPolicy
from luff.core.steering import cuts_reply, is_stopping
from luff.providers import endings
from luff.providers.base import WEIGHED_EVERY_CHARACTERS, Chat, Draft, Model, ModelFailure, RequestOptions, priced
from luff.providers.traits import Traits
from luff.routing.directory import Directory
from luff.routing.fallback import too_small
from luff.runtime.cache_keeper import CacheKeeper
from luff.runtime.journal import AgentJournal
from luff.runtime.streaming import TextStream
from luff.selection.health_store import HealthStore

# How often in a row a model may be asked to go on with a reply that has reached its output limit.
CONTINUATIONS = 3

log = logging.getLogger("luff")


class _OpenChat(Struct, frozen=True):
    key: tuple[int, int, str]  # It serves for as long as the model, the rebases and the cache's key are these.
    chat: Chat
    traits: Traits


class _Request(Struct):
    model: Model
    draft: Draft
    size: int  # of the prompt, in bytes
    weighed: int = 0  # how much of the reply has been weighed against the budgets

    @property
    def is_due_for_weighing(self) -> bool:
        return self.draft.size >= self.weighed + WEIGHED_EVERY_CHARACTERS

    async def usage(self, *, is_whole: bool) -> Usage:
        """The provider's count, or an estimate if it gave none or its reply did not reach its end."""
        usage = self.draft.usage
        if usage is None or not is_whole:
            usage = usage or Usage(estimate_tokens(self.size))
            written = max(self.draft.size, sum(len(call.arguments) for call in self.draft.calls))
            usage = replace(usage, output_tokens=max(usage.output_tokens, estimate_tokens(written)), estimated=True)
        return await priced(self.model, usage)


class Requests:
    def __init__(
        self,
        journal: AgentJournal,
        directory: Directory,
        health_store: HealthStore,
        meanwhile: Callable[[], Awaitable[None]],
    ) -> None:
        self._journal, self._agent, self._meanwhile = journal, journal.agent, meanwhile
        self._directory, self._health_store = directory, health_store
        self._open: _OpenChat | None = None
        self._keeper = CacheKeeper(journal)

    async def close(self) -> None:
        await self._keeper.close()

    async def make(self, model: Model, policy: TurnPolicy, deadline: Callable[[], float]) -> None:
        agent = self._agent
        self._keeper.stop()
        length, effort = len(agent.history.view(model.window)), agent.request.effort

        def on_news() -> None:
            stream.note_news()
            if request.is_due_for_weighing:
                self._journal.stir()

        name, draft = agent.route.model or model.name, Draft(on_news)
        request = _Request(model, draft, agent.request.context_size + agent.history.size_for(model.window))
        with contextlib.closing(TextStream(self._journal, draft)) as stream:
            async with self._journal.running(self._ask(name, model, draft)) as task:
                await self._stream(task, request, stream, policy, deadline)
        await stream.settled()
        is_cut = task.cancelled() and draft.finish is None
        error = None if task.cancelled() else task.exception()
        if not (error or is_cut):
            error = self._fault(draft)
        news = self._news(draft, stream)
        if error:
            failed = await _failed(name, request, error)
            discarded = [ev.ReplyDiscarded(draft.text)] if draft.begun else []
            await self._journal.commit(lambda: [*news, *discarded, failed])
        else:
            finish: Finish = "cut" if is_cut else "length" if draft.finish == "length" else "stop"
            usage = await request.usage(is_whole=not is_cut)
            await self._journal.commit(lambda: news + self._finished(model.name, draft, finish, usage))
            self._keep_cached(model, length, RequestOptions(effort, only_refreshes=True), policy)
        if not (error or is_cut) and (await self._health_store.read()).marks:
            await self._health_store.heal(self._directory.address(name))

    async def summarise(
        self, model: Model, compact: Compact, policy: TurnPolicy, deadline: Callable[[], float]
    ) -> None:
        """A steer does not interrupt it, but joins the request that follows. It fails as any request does."""
        journal, name, draft = self._journal, self._agent.route.upcoming, Draft(self._journal.stir)
        request = _Request(model, draft, len(compact.source))
        self._keeper.stop()
        chat = model.chat(Context(prompts.summariser()), None)
        async with journal.running(chat.reply([Input(compact.source)], draft)) as task:
            while not (task.done() or is_stopping(journal.state, self._agent) or time.time() >= deadline()):
                if await self._runs_over_budget(request, policy):
                    break
                await self._meanwhile()
                await journal.pause(deadline())
        if task.cancelled() and (is_stopping(journal.state, self._agent) or time.time() >= deadline()):
            return
        if task.cancelled():
            error: BaseException | None = endings.incomplete("the summary ran over the budget")
        else:
            error = task.exception() or endings.fault_of(draft, self._tools(), what="summary")
        if not error and compact.is_too_long(draft.text):
            error = endings.incomplete("the summary was too long to take the history's place")
        if error:
            failed = await _failed(name, request, error)
            await journal.commit(lambda: [failed])
        else:
            usage = await request.usage(is_whole=True)
            await journal.commit(lambda: [compaction.folded(self._agent, policy, compact, draft.text, usage)])

    async def _ask(self, name: str, model: Model, draft: Draft) -> None:
        agent = self._agent
        # Compaction has done what it could. For the user's own model, the provider's verdict is better than ours.
        if name != agent.route.preferred and (
            problem := too_small(self._directory.facts(name).window, agent.tokens(model.window))
        ):
            raise ModelFailure("context_overflow", problem, scope="reply")
        assert agent.request.context, "a runner sets the context when it takes over"
        cache_key = self._journal.state.cache_key(agent)
        key = (id(model), agent.request.rebases, cache_key)
        if not self._open or self._open.key != key:
            self._open = _OpenChat(
                key, model.chat(agent.request.context, cache_key), self._directory.facts(name).traits
            )
        options = RequestOptions(agent.request.effort, prompt_tokens=agent.tokens(model.window))
        await self._open.chat.reply(agent.history.view(model.window), draft, options)

    def _keep_cached(self, model: Model, length: int, options: RequestOptions, policy: TurnPolicy) -> None:
        """`length` is that of the history in the request that has just ended."""
        if not (self._open and self._open.key[0] == id(model) and self._open.traits.refreshes_cache):
            return
        chat, history = self._open.chat, self._agent.history

        async def repeat(draft: Draft) -> None:
            await chat.reply(history.view(model.window)[:length], draft, options)

        self._keeper.start(model, repeat, self._open.traits.cache_seconds, policy)

    async def _stream(
        self,
        task: asyncio.Task[None],
        request: _Request,
        stream: TextStream,
        policy: TurnPolicy,
        deadline: Callable[[], float],
    ) -> None:
        while not (task.done() or cuts_reply(self._journal.state, self._agent) or time.time() >= deadline()):
            if await self._runs_over_budget(request, policy):
                return
            if not stream.is_shared:
                has_begun = request.draft.begun
                await self._journal.commit(self._news(request.draft, stream).copy)
                if has_begun:
                    stream.share()
            typing_ends = self._journal.state.summary.brake.typing_until  # A suspended command may go on then.
            look_again = typing_ends if typing_ends > time.time() else math.inf
            await self._meanwhile()
            await self._journal.pause(min(deadline(), look_again))

    async def _runs_over_budget(self, request: _Request, policy: TurnPolicy) -> bool:
        """Only the output is weighed. The prompt is paid for already, and how much was cached is not yet known."""
        if not request.is_due_for_weighing:
            return False
        request.weighed = request.draft.size - request.draft.size % WEIGHED_EVERY_CHARACTERS
        pending = await priced(request.model, Usage(output_tokens=estimate_tokens(request.draft.size)))
        return budget.overspent(self._journal.state, self._agent, policy.limits, pending) is not None

    def _fault(self, draft: Draft) -> ModelFailure | None:
        if draft.finish == "length" and self._agent.route.continuations >= CONTINUATIONS:
            reason = f"{CONTINUATIONS + 1} replies in a row reached the output limit"
            return ModelFailure("incomplete", reason, scope="reply", refused="retry")
        return endings.fault_of(draft, self._tools(), is_step=True)

    def _tools(self) -> set[str]:
        return {tool.name for tool in self._agent.request.context.tools} if self._agent.request.context else set()

    def _news(self, draft: Draft, stream: TextStream) -> list[Event]:
        seen = [ev.MessageSeen(each.id, each.text, each.when, each.origin) for each in self._agent.inbox.unseen]
        answering = draft.begun or draft.finish is not None
        return [*(seen if answering else ()), *stream.take()]

    def _finished(self, name: str, draft: Draft, finish: Finish, usage: Usage) -> list[Event]:
        from luff.tools import near_misses

        if finish == "cut":  # Its calls may be half written, and its thinking is not yet signed.
            return [ev.ReplyFinished(name, draft.text, "cut", usage)]
        context, root = self._agent.request.context, Path(self._journal.state.summary.workspace)
        written = draft.finished_calls(self._agent.calls.ids, self._journal.seq)
        calls = tuple(near_misses.repaired(call, context.tools if context else (), root) for call in written)
        opaque = draft.opaque_beside(written, calls)
        events: list[Event] = [ev.ReplyFinished(name, draft.text, finish, usage, calls=calls, opaque=opaque)]
        if finish == "length":
            events.append(ev.Notice("The reply reached the model's output limit, so the model is asked to go on."))
        return events


async def _failed(name: str, request: _Request, error: BaseException) -> Event:
    """A reply that had begun is billed, whatever came of it."""
    if not isinstance(error, ModelFailure):
        log.debug("The request to %s raised", name, exc_info=error)
        error = ModelFailure("bad_request", f"{type(error).__name__}: {error}")
    draft, until = request.draft, None if error.retry_after is None else time.time() + error.retry_after
    is_billed = draft.begun or draft.finish or draft.usage
    usage = await request.usage(is_whole=draft.finish is not None) if is_billed else None
    return ev.ModelFailed(
        model=name,
        kind=error.kind,
        reason=storable(error.reason),
        until=until,
        scope=error.scope,
        refused=error.refused,
        usage=usage,
    )
