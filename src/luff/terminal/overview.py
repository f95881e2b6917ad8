"""One view of all sessions, which keeps itself up to date. From it, any of them can be answered, steered or opened."""

import asyncio
import contextlib
import time
from pathlib import Path

from luff.agent import Agent
from luff.caller import only_for_the_user
from luff.core.text import one_line
from luff.display import ago, dollars
from luff.errors import LuffError
from luff.presentation.status import Listed
from luff.session import Session
from luff.terminal import blocks, paint
from luff.terminal.answers import choices_for
from luff.terminal.attention import MARKS
from luff.terminal.leftovers import Leftovers
from luff.terminal.menu import Choice, Menu
from luff.terminal.printer import Printer
from luff.terminal.screen import Screen

PAGE = 50
REFRESH_SECONDS = 1.0
_SCOPE = " scope"  # No id has a space in it.
_IN_WORDS = {"asking": "asks", "interrupted": "its process is gone", "running": ""}


class Overview:
    def __init__(self, agent: Agent, screen: Screen, printer: Printer, leftovers: Leftovers, open_id: str = "") -> None:
        self._agent, self._screen, self._printer, self._leftovers = agent, screen, printer, leftovers
        self._open_id, self._is_everywhere = open_id, False

    async def choose(self) -> Session | None:
        """A session to open. One that is at work first offers what can be done from here."""
        while id := await self._pick():
            if id == _SCOPE:
                self._is_everywhere = not self._is_everywhere
                continue
            session = await self._agent.session(id)
            try:
                if not (await session.summary()).busy or id == self._open_id or await self._act_on(session):
                    return session
            except LuffError as error:
                self._printer.error(str(error))
        return None

    async def _pick(self) -> str | None:
        menu = _LiveMenu(self._screen, self._open_id)
        await self._fill(menu)
        refreshing = asyncio.create_task(self._keep_filled(menu))
        try:
            return await self._screen.pick_from("All sessions" if self._is_everywhere else "Sessions", menu)
        finally:
            refreshing.cancel()

    async def _keep_filled(self, menu: "_LiveMenu") -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(menu.is_stale.wait(), REFRESH_SECONDS)
            with contextlib.suppress(LuffError):  # The search is too long, or the store is busy.
                await self._fill(menu)

    async def _fill(self, menu: "_LiveMenu") -> None:
        menu.is_stale.clear()
        found = await self._agent.sessions(menu.query, limit=menu.limit, everywhere=self._is_everywhere)
        scope = Choice(_SCOPE, "Only this project…" if self._is_everywhere else "Every project…")
        menu.fill([*(self._row(each) for each in found if each.summary.title), scope])
        self._screen.repaint()

    def _row(self, listed: Listed) -> Choice:
        summary, state = listed.summary, _IN_WORDS.get(listed.status, listed.status)
        activity = one_line(listed.activity, 44) if listed.status != "interrupted" else ""
        facts = [
            "open here" if summary.id == self._open_id else "",
            ": ".join(filter(None, [state, activity])),
            dollars(summary.usage.cost) if summary.usage.cost else "",
            ago(summary.updated, time.time()),
            Path(summary.workspace).name if self._is_everywhere else "",
            "worktree" if summary.worktree else "",
            summary.id,
        ]
        label = f"{MARKS.get(listed.status, '■')} {one_line(summary.title, self._screen.columns // 3)}"
        return Choice(summary.id, label, " · ".join(filter(None, facts)))

    async def _act_on(self, session: Session) -> bool:
        """Returns whether the user wants it opened."""
        summary, screen = await session.summary(), self._screen
        actions = [
            *([Choice("answer", "Answer it")] if summary.questions else []),
            Choice("attach", "Attach", "show it in this terminal"),
            Choice("steer", "Steer it"),
            Choice("resume", "Let it go on") if summary.brake.is_paused else Choice("pause", "Pause it"),
            Choice("cancel", "Cancel its turn"),
        ]
        if (action := await screen.pick(summary.title, actions)) == "attach":
            return True
        session.ownership.only_visit()
        match action:
            case "answer":
                await self._answer(session)
            case "steer":
                await self._steer(session, summary.title, summary.seq)
            case "pause":
                await session.pause()
            case "resume":
                await session.resume()
            case "cancel":
                await session.cancel()
        self._leftovers.keep(session)  # If it had no process, this one has taken it up.
        return False

    async def _steer(self, session: Session, title: str, as_of: int) -> None:
        async def hold_changes() -> None:
            while True:
                if time.monotonic() - self._screen.last_key < 2:
                    await session.typing()
                await asyncio.sleep(1)

        holding = asyncio.create_task(hold_changes())
        try:
            text = await self._screen.ask(f"Steer: {title}")
        finally:
            holding.cancel()
        if not text:
            await session.typing(done=True)
            return
        try:
            await session.send(text, as_of=as_of, expand=True)
        except LuffError:
            self._screen.draft.give_back([text], None)
            raise
        self._printer.say(f"Sent to {one_line(title, 40)}: {text}")

    async def _answer(self, session: Session) -> None:
        only_for_the_user("answers questions")
        if not (question := next(iter(await session.questions()), None)):
            return
        title, screen = (await session.summary()).title, self._screen
        heading = paint.line(screen.columns, (f"  {one_line(title)}", "dim"))
        self._printer.emit([heading, *blocks.question(question, screen.columns)])
        own_words = [Choice("", "Something else…")] if question.kind == "agent" else []
        # Nothing is highlighted, so that one Enter too many approves nothing.
        answer = await screen.pick_from(title, Menu([*choices_for(question, None), *own_words], screen.close_dialog))
        if answer == "":
            answer = await screen.ask("Your answer")
        if answer:
            await session.answer(question.id, answer)
            self._printer.say(f"Answered: {answer}")
            if not await session.is_attended():
                await session.resume()


class _LiveMenu(Menu):
    """The store does its searching. It grows by a page whenever the highlight nears its end."""

    def __init__(self, screen: Screen, open_id: str) -> None:
        super().__init__([], screen.close_dialog, 0)
        self.query, self.limit, self.is_stale = "", PAGE, asyncio.Event()
        self._shown_query, self._open_id = "", open_id

    def search(self, query: str) -> None:
        self.query, self.limit = query, PAGE
        self.is_stale.set()

    def move(self, by: int) -> None:
        super().move(by)
        if len(self.shown) > self.limit - PAGE // 2 and (self.index or 0) >= len(self.shown) - PAGE // 5:
            self.limit += PAGE
            self.is_stale.set()

    def fill(self, choices: list[Choice]) -> None:
        """The highlight stays on its session, wherever that moves. It starts on one that is not open already."""
        kept = self.highlighted.value if self.highlighted and self._shown_query == self.query else None
        self.choices = self.shown = choices
        ids = [choice.value for choice in choices]
        self.index = ids.index(kept) if kept and kept in ids else int(ids[0] == self._open_id)
        self._shown_query = self.query
