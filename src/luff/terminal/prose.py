"""Drawing whole blocks of Markdown, and code. Its libraries are slow to load, so a session opens without it."""

import functools
import re
from typing import ClassVar

from pygments.token import Comment, Generic, Keyword, Name, Number, String, Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.text import Text

from luff.markdown import parser
from luff.terminal import paint
from luff.terminal.paint import Line

_PARSER = parser()
_CODE_STYLES = {
    Token: "none",
    Comment: "dim italic",
    Keyword: "magenta",
    String: "green",
    Number: "cyan",
    Name.Function: "blue",
    Name.Class: "blue",
    Name.Builtin: "cyan",
    Name.Tag: "blue",
    Name.Decorator: "cyan",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
    Generic.Subheading: "cyan",
    Generic.Heading: "bold",
}
_THEME = ANSISyntaxTheme({token: Style.parse(style) for token, style in _CODE_STYLES.items()})


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from highlighted(self.text.plain.rstrip(), self.lexer_name)


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Prose(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(source)  # rich's own parser would drop anything that looks like HTML
        for token in [child for block in self.parsed for child in block.children or ()]:
            token.type = "hardbreak" if token.type == "softbreak" else token.type


def drawn(source: str, columns: int) -> list[Line]:
    """A block that goes on from an item of a list is indented, and would be taken for code."""
    indent = len(source) - len(source.lstrip(" "))
    source = re.sub(rf"^ {{1,{max(indent, 1)}}}", "", source, flags=re.M) if indent else source
    lines = paint.block("", _Prose(source), columns - min(indent, 8))
    filled = [i for i, line in enumerate(lines) if not paint.is_blank(line)]
    if not filled:  # Such as the definition of a link, which Markdown does not show.
        return paint.block("", paint.text(source), columns)
    return [[*paint.line(None, " " * min(indent, 8)), *line] for line in lines[filled[0] : filled[-1] + 1]]


def load_common_lexers() -> None:
    for language in ("python", "bash", "javascript", "typescript", "json"):
        _syntax(language)


@functools.lru_cache(maxsize=64)
def _syntax(language: str) -> Syntax:
    return Syntax("", Syntax("", language or "text").lexer or "text", theme=_THEME)


def highlighted(code: str, language: str) -> list[Text]:
    lines = _syntax(language).highlight(code + "\n").split("\n", allow_blank=True)
    return list(lines)[: code.count("\n") + 1]
