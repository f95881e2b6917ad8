"""What a shell command line will run, as far as that can be told without running it."""

import re
import shlex
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

MAX_LENGTH = 100_000

_LITERAL = {"command_name", "word", "number", "string", "string_content", "raw_string", "concatenation"}
_PLAIN = _LITERAL | {"program", "list", "pipeline", "command", "redirected_statement", "comment"}
_COMMANDS = {"command", "declaration_command", "unset_command"}
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|(?:[12&]?>|<) ?/dev/null")
# Where the parser and bash part ways: a line joined in mid-word, control characters, and nested backquotes.
_MISREAD = re.compile(r"\S\\\n|[\x00-\x08\x0b-\x1f]|\\`")


class Word(Struct, frozen=True):
    text: str
    known: bool = True  # false if the shell works it out, from a variable, say
    expands: bool = False  # a glob, braces or a tilde


class Script(Struct):
    commands: list[list[Word]] = field(default_factory=list)  # every one, however deeply it is nested
    complete: bool = True  # there is no command beyond those
    plain: bool = True  # nothing but literal commands in lists and pipes: no redirect, variable or substitution
    inputs: list[Word] = field(default_factory=list)  # the files that it redirects from
    outputs: list[Word] = field(default_factory=list)  # and to
    words: list[Word] = field(default_factory=list)  # every bare one, also in the head of a loop


def parse(text: str) -> Script:
    if len(text) > MAX_LENGTH:
        return Script(complete=False, plain=False)
    root = _parser().parse(text.encode()).root_node
    script = Script(complete=not root.has_error and not _MISREAD.search(text))
    for node in _walk(root):
        if node.type in _COMMANDS:
            script.commands.append(_words(node))
        elif node.type == "file_redirect" and re.match(r"\d*<", _text(node)):
            script.inputs += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "file_redirect":
            script.outputs += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "word":
            script.words.append(Word(_text(node), expands=True))
        elif node.type == "heredoc_redirect":  # The parser does not look for backquotes in a here-document.
            quoted = re.match(r"\d*<<-?\s*['\"\\]", _text(node))
            script.complete &= bool(quoted) or "`" not in _text(node)
        script.plain &= node.type in _PLAIN
    script.plain &= script.complete and all(word.known for words in script.commands for word in words)
    return script


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        if not (node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(_text(node))):
            yield node
            stack += node.named_children[::-1]


def _words(command: Node) -> list[Word]:
    if command.type != "command":
        return [_word(child) for child in command.children]
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # In `rm >log -r x`, the parser takes the last two words for more destinations.
    holder = command.parent
    while holder and holder.type in ("list", "pipeline") and holder.end_byte == command.end_byte:
        holder = holder.parent
    for redirect in holder.children_by_field_name("redirect") if holder else ():
        nodes += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
    return [_word(node) for node in nodes]


def _word(node: Node) -> Word:
    text, parts = _text(node), list(_walk(node))
    if any(part.type not in _LITERAL or (part.type != "raw_string" and _substitutes(part)) for part in parts):
        return Word(text, known=not node.is_named)
    try:
        (value,) = shlex.split(text)
    except ValueError:
        return Word(text, known=False)
    bare = "".join(_text(part) for part in parts if part.type == "word")
    return Word(value, expands=bool(re.search(r"[*?\[]|\{.*(,|\.\.)|^~", bare)))


def _substitutes(node: Node) -> bool:
    return node.type in ("word", "string_content") and bool(re.search(r"[$`]", _text(node)))


def _text(node: Node) -> str:
    return (node.text or b"").decode()
