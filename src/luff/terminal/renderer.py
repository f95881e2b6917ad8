"""Drawing the bottom region, and printing above it.

prompt_toolkit's own way to print leaves raw mode, which echoes what is typed meanwhile, and turns bracketed paste off.
Here the region is wiped, the text written and the region drawn again, all in one write.

The wipe goes up from the cursor by a number of rows that depends on the window's width, since a terminal rewraps its
lines when it is resized. A frame that was made for another width would leave rows of the region behind, or wipe rows
that were printed. So a frame is made for one size, and is dropped if the window no longer has that size when it is
ready. A resize can still overtake a frame that has been written and that the terminal has not yet read.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import Output
from prompt_toolkit.renderer import Renderer


class InlineApplication(Application[None]):
    renderer: "InlineRenderer"

    def _on_resize(self) -> None:
        """prompt_toolkit would erase the region in a write of its own, and show nothing until the next is laid out."""
        self.renderer.resized = True
        self._redraw()


class InlineRenderer(Renderer):
    pending = ""  # to print before the next drawing
    resized = False  # A window that is back at its last size may still have lost rows on the way.

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        output, before = self.output, vars(self).copy()
        frame = _Frame(output)
        self.output = cast(Output, frame)
        try:
            self._draw(app, layout, is_done)
        finally:
            self.output = output
        if output.get_size() == frame.get_size():
            frame.send()
        else:
            self.__dict__ = before  # The terminal still shows the last frame, and `pending` is still to be printed.
            app.invalidate()

    def erase(self, leave_alternate_screen: bool = True) -> None:
        self._wipe()
        self.reset(leave_alternate_screen=leave_alternate_screen)

    def request_absolute_cursor_position(self) -> None:
        """It would only be used to stretch the region to the bottom of the window."""

    def _draw(self, app: Application[Any], layout: Layout, is_done: bool) -> None:
        size, last = self.output.get_size(), self._last_screen
        height = layout.container.preferred_height(size.columns, size.rows).preferred
        if self.pending or (last and (self.resized or height != last.height or size != self._last_size)):
            self._wipe()
        self.resized = False
        super().render(app, layout, is_done)

    def _wipe(self) -> None:
        output = self.output
        output.write_raw("\r")
        output.cursor_up(self._rows_above_cursor())
        # Erasing down from the top left corner would make tmux copy the region into its scrollback.
        output.erase_end_of_line()
        output.cursor_forward(1)
        output.erase_down()
        output.write_raw("\r")
        output.reset_attributes()
        output.enable_autowrap()
        output.write_raw(self.pending.replace("\n", "\r\n"))
        self.pending, self._cursor_pos, self._last_screen, self._last_style = "", Point(0, 0), None, None

    def _rows_above_cursor(self) -> int:
        """A window that has become narrower has wrapped the lines that were drawn in it."""
        screen, cursor, columns = self._last_screen, self._cursor_pos, max(self.output.get_size().columns, 1)
        if not (screen and self._last_size and columns < self._last_size.columns):
            return cursor.y
        rows = (screen.data_buffer[y].items() for y in range(cursor.y))
        ends = (max((x for x, cell in row if cell.char != " "), default=0) for row in rows)
        return sum(end // columns + 1 for end in ends) + cursor.x // columns


class _Frame:
    """Stands in for an output. Its size never changes, and it holds back every other call until `send`."""

    def __init__(self, output: Output) -> None:
        self._output, self._size = output, output.get_size()
        self._calls: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def __getattr__(self, name: str) -> Callable[..., None]:
        return functools.partial(self._hold, getattr(self._output, name))

    def get_size(self) -> Size:
        return self._size

    def send(self) -> None:
        for method, arguments in self._calls:
            method(*arguments)

    def _hold(self, method: Callable[..., None], *arguments: Any) -> None:
        self._calls.append((method, arguments))
