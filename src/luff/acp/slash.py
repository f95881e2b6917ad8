"""The slash commands that act on a session. Those that only stand for a message are `Session.commands`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from luff import commands
from luff.acp import config, past
from luff.caller import only_for_the_user
from luff.core import attached
from luff.core.conversation import Image
from luff.core.features.undo import Undo
from luff.core.mentions import PromptCommand
from luff.core.text import counted, one_line
from luff.errors import ConflictError, UsageError
from luff.presentation.past import place_of
from luff.session import Session


class Chat(Protocol):
    """Where a command was given."""

    session: Session

    async def say(self, markdown: str) -> None: ...

    async def confirm(self, question: str, markdown: str, yes: str) -> bool: ...

    def own_id(self) -> str:
        """For a message that the editor has shown already."""


@dataclass(frozen=True)
class Given:
    """What followed a command's name."""

    typed: str
    whole: str  # with the files that are attached
    images: tuple[Image, ...]


@dataclass(frozen=True)
class Started:
    """A command has given the session work, and its prompt stays open until that is done."""

    message: str | None = None  # the id of the message that it sent


Handler = Callable[[Chat, Given], Awaitable[Started | None]]


@dataclass(frozen=True)
class SlashCommand:
    usage: str
    summary: str
    handler: Handler
    only_the_user: str | None = None

    @property
    def offer(self) -> PromptCommand:
        name, _, hint = self.usage.removeprefix("/").partition(" ")
        return PromptCommand(name, self.summary, hint)

    async def run(self, chat: Chat, given: Given) -> Started | None:
        if self.only_the_user:
            only_for_the_user(self.only_the_user)
        needs_text = " " in self.usage and "[" not in self.usage
        if needs_text and not given.typed:
            raise UsageError(f"Write it as: {self.usage}")
        return await self.handler(chat, given)


def find(text: str, images: tuple[Image, ...]) -> tuple[SlashCommand, Given] | None:
    """Any other text is a message, even if it begins with a slash, as a path does."""
    typed = attached.split(text)[0]
    name = typed.split(maxsplit=1)[0] if typed.startswith("/") else ""
    if command := _BY_NAME.get(name[1:].lower()):
        return command, Given(typed.removeprefix(name).strip(), text.removeprefix(name).strip(), images)
    return None


async def offers(session: Session) -> list[PromptCommand]:
    """As in the terminal, a prompt file cannot take the name of one of Luff's own commands."""
    prompts = [each for each in await session.commands() if each.name not in _BY_NAME]
    return [*prompts, *(command.offer for command in _BY_NAME.values())]


def _declared(command: commands.Command, slash: commands.Slash) -> SlashCommand:
    async def send(chat: Chat, given: Given) -> Started:
        fields = {"text": given.whole, "images": given.images, "id": chat.own_id(), **slash.fields}
        return Started((await command.run(chat.session, fields)).id)

    async def run(chat: Chat, given: Given) -> Started | None:
        fields: dict[str, Any] = dict(slash.fields)
        if given.typed and " " in slash.usage:
            fields[command.parameters[0].name] = _without_backticks(given.typed)
        before = (await chat.session.summary()).seq
        await command.run(chat.session, fields)
        if (await chat.session.summary()).seq == before:
            await chat.say(f"There was nothing for {slash.usage.split()[0]} to do.")
            return None
        return Started() if command.method in (Session.resume, Session.compact) else None

    handler: Handler = send if command.method is Session.send else run
    return SlashCommand(slash.usage, slash.summary, handler, command.only_the_user)


def _without_backticks(text: str) -> str:
    """A file that the user mentions arrives between them."""
    is_one_mention = text.count("`") == 2 and text[0] == text[-1] == "`"
    return text[1:-1] if is_one_mention else text


def _option(id: str) -> Handler:
    async def handle(chat: Chat, given: Given) -> None:
        await config.set_option(chat.session, id, given.typed)
        await chat.say(f"The {id} is {given.typed} from the next request on.")

    return handle


async def _standing(chat: Chat, given: Given) -> None:
    lines = [f"- `{it.id}` {it.kind}: {one_line(it.text, 200)}" for it in await chat.session.standing()]
    await chat.say("\n".join(lines) or "There are no standing orders. /pin and /forbid give one.")


async def _diff(chat: Chat, given: Given) -> None:
    await chat.say(past.diff_of(await chat.session.diff(await _turn_meant(chat.session, "/diff", given))))


async def _undo(chat: Chat, given: Given) -> None:
    session = chat.session
    shown = await session.undo(turn=await _turn_meant(session, "/undo", given), preview=True)
    if shown.files and not shown.done:
        raise ConflictError(f"Nothing can be undone. {past.refusals_of(shown)}")
    if await _agreed(chat, f"Undo the changes to {counted(len(shown.done), 'file')}?", shown, "Undo"):
        await session.undo(shown.step, turn=shown.turn, digest=shown.digest)


async def _redo(chat: Chat, given: Given) -> None:
    async with chat.session.standing_still():
        shown = await chat.session.redo(preview=True)
        if await _agreed(chat, f"Take back the last {'rewind' if shown.rewinds else 'undo'}?", shown, "Redo"):
            await chat.session.redo(digest=shown.digest)


async def _rewind(chat: Chat, given: Given) -> Started | None:
    session = chat.session
    if given.images:
        raise UsageError("/rewind takes no image. Rewind first, and then send the image.")
    async with session.standing_still():
        shown = await session.rewind(preview=True)
        if not await _agreed(chat, f"Rewind to {place_of(shown)}?", shown, "Rewind"):
            return None
        await session.rewind(turn=shown.turn, text=given.whole or None, digest=shown.digest)
    return Started() if given.whole else None


async def _agreed(chat: Chat, question: str, shown: Undo, yes: str) -> bool:
    if await chat.confirm(question, past.preview_of(shown), yes):
        return True
    await chat.say("Nothing was taken back.")
    return False


async def _turn_meant(session: Session, name: str, given: Given) -> str | None:
    """With the word "turn", the last turn that changed a file."""
    if given.typed not in ("", "turn"):
        raise UsageError(f"Write {name}, or {name} turn for the last turn that changed a file.")
    steps = await session.undo_steps() if given.typed else []
    return steps[0].turn if steps else None


_ONLY_THE_USER = {command.name: command.only_the_user for command in commands.COMMANDS}
_COMMANDS = [
    *(_declared(command, slash) for command in commands.COMMANDS for slash in command.slashes),
    SlashCommand("/standing", "List the pins and forbids", _standing),
    SlashCommand("/model NAME", "Change this session's model, or chain", _option("model")),
    SlashCommand("/effort LEVEL", "Change how hard the model thinks", _option("effort")),
    SlashCommand("/diff [turn]", "Show what the session, or its last turn, changed", _diff, _ONLY_THE_USER["diff"]),
    SlashCommand("/undo [turn]", "Put back the files of the last step, or turn", _undo, _ONLY_THE_USER["undo"]),
    SlashCommand("/redo", "Take back the last undo or rewind", _redo, _ONLY_THE_USER["redo"]),
    SlashCommand("/rewind [TEXT]", "Go back to before the last prompt", _rewind, _ONLY_THE_USER["rewind"]),
]
_BY_NAME = {command.offer.name: command for command in _COMMANDS}
