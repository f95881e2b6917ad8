"""What a reader expects of Markdown on a web page, beyond CommonMark."""

import re
from collections.abc import Callable

from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_URL = re.compile(r"https?://[\w\-.~:/?#@!$&*+,;=%]*[\w\-/#=%]", re.ASCII)
_BOLD = re.compile(r"\*\*(?=\S)([^*]*[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef][^*]*)(?<=\S)\*\*")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


def apply(state: StateCore) -> None:
    for index, block in enumerate(state.tokens):
        if not block.children:
            continue
        if index >= 2 and state.tokens[index - 2].type == "list_item_open":
            _draw_box(state.tokens[index - 2], block.children[0])
        block.children = _with_links(_with_bold(block.children))


def _draw_box(item: Token, first: Token) -> None:
    if first.type == "text" and (box := _BOXES.get(first.content[:4])):
        first.content = box + first.content[4:]
        item.attrs["class"] = "box"


def _with_bold(tokens: list[Token]) -> list[Token]:
    """CommonMark ends no emphasis between a punctuation mark and a letter, and Chinese has no space to put there."""

    def bold(match: re.Match[str]) -> list[Token]:
        return [Token("strong_open", "strong", 1), _text(match[1]), Token("strong_close", "strong", -1)]

    return [part for token in tokens for part in _split(token, _BOLD, bold)]


def _with_links(tokens: list[Token]) -> list[Token]:
    """A bare address becomes a link. A relative link names a file, which this server has no page for."""

    def link(match: re.Match[str]) -> list[Token]:
        return [Token("link_open", "a", 1, attrs={"href": match[0]}), _text(match[0]), Token("link_close", "a", -1)]

    result: list[Token] = []
    opening = None
    for token in tokens:
        if token.type == "link_open":
            opening = token
            if not re.match(r"https?://|mailto:", target := str(token.attrs["href"]), re.IGNORECASE):
                token.tag, token.attrs = "span", {"class": "place", "title": target}
        result += [token] if opening else _split(token, _URL, link)
        if opening and token.type == "link_close":
            token.tag, opening = opening.tag, None
    return result


def _split(token: Token, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], list[Token]]) -> list[Token]:
    if token.type != "text":
        return [token]
    parts, end = [], 0
    for match in pattern.finditer(token.content):
        parts += [_text(token.content[end : match.start()]), *replacement(match)]
        end = match.end()
    return [*parts, _text(token.content[end:])]


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)
