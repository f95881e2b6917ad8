"""Finding and running slash commands. `commands.py` has the commands themselves."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Generic, TypeAlias, TypeVar

from msgspec import Struct

from luff.errors import UsageError
from luff.settings.schema import suggest
from luff.terminal.menu import Choice

Target = TypeVar("Target")  # what the commands act on
Handler: TypeAlias = Callable[[Target, str], Awaitable[None]]


class SlashCommand(Struct, Generic[Target], frozen=True):
    usage: str
    summary: str
    handler: Handler[Target]

    @property
    def needs_text(self) -> bool:
        return " " in self.usage and "[" not in self.usage

    async def run(self, target: Target, argument: str) -> None:
        if self.needs_text and not argument:
            raise UsageError(f"Write it as: {self.usage}")
        await self.handler(target, argument)


class SlashCommands(Generic[Target]):
    def __init__(self) -> None:
        self._by_name: dict[str, SlashCommand[Target]] = {}

    def __iter__(self) -> Iterator[SlashCommand[Target]]:
        return iter(self._by_name.values())

    def add(self, usage: str, summary: str) -> Callable[[Handler[Target]], Handler[Target]]:
        def register(handler: Handler[Target]) -> Handler[Target]:
            name = usage.split()[0].removeprefix("/")
            self._by_name[name] = SlashCommand(usage, summary, handler)
            return handler

        return register

    def suggestions(self) -> list[Choice]:
        return [Choice(f"/{name} ", command.usage, command.summary) for name, command in self._by_name.items()]

    def has(self, name: str) -> bool:
        return name in self._by_name

    def find(self, name: str) -> SlashCommand[Target]:
        """The start of one command's name will do, as /mod."""
        name = "quit" if name == "exit" else name
        meant = [name] if name in self._by_name else [each for each in self._by_name if each.startswith(name)]
        if len(meant) != 1:
            help = suggest(f"/{name}", [f"/{each}" for each in meant or self._by_name])
            raise UsageError(f"There is no command /{name}. {help} To send this as a message, put a space before it.")
        return self._by_name[meant[0]]
