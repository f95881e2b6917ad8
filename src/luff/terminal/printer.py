"""Printing blocks into the scrollback, with a blank line between those that do not belong together."""

from luff.terminal import blocks, paint
from luff.terminal.paint import Line
from luff.terminal.screen import Screen


class Printer:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self.group = ""  # of the last lines

    def emit(self, lines: list[Line], group: str = "") -> None:
        if lines:
            self._screen.print(paint.ansi(lines if group and group == self.group else [[], *lines]))
            self.group = group

    def say(self, text: str) -> None:
        self.emit(paint.block("", paint.text((text, "dim")), self._screen.columns), "notice")

    def warn(self, text: str) -> None:
        self.emit(blocks.warning(text, self._screen.columns), "notice")

    def error(self, text: str) -> None:
        self.emit(paint.block(("✗", "bold red"), paint.text((text, "red")), self._screen.columns), "notice")

    def table(self, title: str, rows: list[tuple[str, str]]) -> None:
        from rich.table import Table

        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, style="cyan", max_width=self._screen.columns // 2)
        grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*map(paint.text, row))
        heading = paint.block("", paint.text((title, "bold")), self._screen.columns)
        self.emit(heading + paint.block("", grid, self._screen.columns))
