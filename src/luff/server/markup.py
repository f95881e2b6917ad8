"""Markdown as HTML that is safe to put in the page: no raw HTML, no images, and no styles."""

import asyncio
import functools
import re

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from luff.markdown import parser
from luff.server import markup_rules

LONGEST_HIGHLIGHTED = 50_000

_FORMATTER = HtmlFormatter(nowrap=True, classprefix="c-")


async def render(text: str) -> str:
    """In a thread, so that no steer waits for it."""
    return await asyncio.to_thread(html_of, text) if text else ""


def _highlighted(code: str, language: str, attributes: str) -> str:
    lexer = _lexer(language) if len(code) <= LONGEST_HIGHLIGHTED else None
    return highlight(code, lexer, _FORMATTER) if lexer else ""


@functools.lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


# An image would have the browser fetch an address of the model's choosing.
_PARSER = parser(highlight=_highlighted).disable("image")
_PARSER.core.ruler.push("page", markup_rules.apply)


def html_of(text: str) -> str:
    html = _PARSER.render(text).replace("<a href=", '<a target="_blank" rel="noopener noreferrer" href=')
    return re.sub(r'<(t[hd]) style="text-align:(\w+)"', r'<\1 class="\2"', html)
