"""What a shell command line will run, as far as that can be told without running it."""

import itertools
import math
import re
import shlex
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

MAX_LENGTH = 100_000
MAX_DEPTH = 1000  # Each level may hold the text of all those inside it.
MAX_PIPES = 3000  # The parser's time for a broken pipeline grows as the square of its length.
MAX_READINGS = 50  # of the whole text, by the parser
MAX_PATTERN = 1000  # The time to compile one grows as the square of its length.
_PIECE_BYTES = 1024

_LITERAL = {"command_name", "word", "number", "string", "string_content", "raw_string", "concatenation"}
_PLAIN = _LITERAL | {"program", "list", "pipeline", "command", "redirected_statement", "comment"}
_PLAIN |= {"subshell", "negated_command"}
_COMMANDS = {"command", "declaration_command", "unset_command"}
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|(?:[12&]?>|<) ?/dev/null")
# A variable before a command is plain if its value is a word, and its name is none that picks a program or its options.
_PLAIN_VARIABLE = re.compile(r"([A-Za-z_]\w*)=(?:[\w.,:+-]*|'[\w.,:+*-]*'|\"[\w.,:+*-]*\")")
_PATH_IN_PROJECT = re.compile(r"PYTHONPATH=(?!/)(?!.*(\.\.|:/))[\w./:-]+")
_POWERFUL_NAME = re.compile(
    r"^(LD_|DYLD_|GIT|BASH|XDG_|NPM|YARN|SSH|LESS|PERL|RUBY|GCONV|GLIBC|JQ|AWK|POSIX)|^(ENV|IFS|CC|CXX|PS4)$"
    r"|PATH|HOME|DIR|ROOT|FILE|OPT|FLAGS|ARGS|CONF|PAGER|EDITOR|VISUAL|SHELL|PROXY|WRAPPER|RUNNER|LINKER|PLUGIN|COMMAND"
    r"|CMD|EXEC|PROG|BROWSER|STARTUP|TOOLCHAIN|RUSTC|RUSTDOC|HOST|URL|DATABASE|PROFILE",
    re.IGNORECASE,
)
_LIVE_SYSTEM = re.compile(r"=['\"]?(prod|live|stag)", re.IGNORECASE)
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
    literal: bool = True  # the same, except that it may redirect to and from files that it names
    is_chain: bool = False  # Each `cd` in it has taken effect for all that follows.
    piped: set[int] = field(default_factory=set)  # the places of the commands that read another's output
    inputs: list[Word] = field(default_factory=list)  # the files that it redirects from
    outputs: list[Word] = field(default_factory=list)  # and to
    words: list[Word] = field(default_factory=list)  # every bare one, also in the head of a loop


def parse(text: str) -> Script:
    root = _tree_of(text.encode()) if len(text) <= MAX_LENGTH and text.count("|") <= MAX_PIPES else None
    if root is None or _is_too_deep(root):
        return Script(complete=False, plain=False, literal=False)
    script = Script(complete=not root.has_error and not _MISREAD.search(text))
    after_pipes: list[tuple[int, int]] = []
    for node, redirects in _walk_with_redirects(root):
        if node.type in _COMMANDS:
            if any(start <= node.start_byte < end for start, end in after_pipes):
                script.piped.add(len(script.commands))
            script.commands.append(_words(node, redirects))
        elif node.type == "pipeline":
            after_pipes = [(start, end) for start, end in after_pipes if end > node.start_byte]
            after_pipes.append((node.children[0].end_byte, node.end_byte))
        elif node.type == "file_redirect" and re.match(r"\d*<", _text(node)):
            script.inputs += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "file_redirect":
            script.outputs += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "word":
            script.words.append(Word(_text(node), expands=len(_text(node)) <= MAX_PATTERN))
        elif node.type == "heredoc_redirect":  # The parser does not look for backquotes in a here-document.
            quoted = re.match(r"\d*<<-?\s*['\"\\]", _text(node))
            script.complete &= bool(quoted) or "`" not in _text(node)
        script.literal &= node.type in _PLAIN or _is_plain_redirect(node)
    files = [*script.inputs, *script.outputs]
    script.literal &= script.complete and all(word.known for words in (*script.commands, files) for word in words)
    script.literal &= all(script.commands) and not any(word.expands for word in files)
    script.plain = script.literal and not files
    script.is_chain = script.literal and _is_chain(root)
    return script


def _tree_of(source: bytes) -> Node | None:
    """None if the parser would read it too often. At each token of a run such as `<<<<<`, it reads all of the run."""
    reads_left: float = MAX_READINGS * (len(source) // _PIECE_BYTES + 1)

    def read(offset: int, point: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _PIECE_BYTES] if reads_left >= 0 else b""

    root = _parser().parse(source if len(source) <= _PIECE_BYTES else read).root_node
    if reads_left < 0:
        return None
    reads_left = math.inf  # The nodes read their text through it too.
    return root


def _is_too_deep(root: Node) -> bool:
    level = [root]
    for depth in range(MAX_DEPTH):
        level = [child for node in level if node.descendant_count > MAX_DEPTH - depth for child in node.named_children]
        if not level:
            return False
    return True


def _is_plain_redirect(node: Node) -> bool:
    if node.type == "file_descriptor":
        return True
    return node.type == "file_redirect" and bool(re.match(r"[12&]?>>? ?[^\s&|>(]|< ?[^\s&>(]", _text(node)))


def _is_plain_variable(node: Node) -> bool:
    """`node` is a part of a command."""
    if node.type != "variable_assignment":
        return False
    text = _text(node)
    plain = _PLAIN_VARIABLE.fullmatch(text)
    is_harmless = plain and not (_POWERFUL_NAME.search(plain[1]) or _LIVE_SYSTEM.search(text))
    return bool(is_harmless or _PATH_IN_PROJECT.fullmatch(text))


def _is_chain(root: Node) -> bool:
    """Its commands are joined by `&&` and by pipes alone, and no `cd` is in a pipe."""
    tokens, stack = list[str](), [root]
    while stack:
        node = stack.pop()
        if node.type == "command":
            tokens.append("cd" if _text(node.child_by_field_name("name") or node) == "cd" else "c")
        elif node.type in ("program", "list", "pipeline", "redirected_statement"):
            stack += node.children[::-1]
        elif node.type != "file_redirect":
            tokens.append(node.type)
    joiners = tokens[1::2]
    in_a_pipe = any({"cd", "|"} == {before, after} for before, after in itertools.pairwise(tokens))
    return set(tokens[::2]) <= {"c", "cd"} and set(joiners) <= {"&&", "|"} and not in_a_pipe


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _walk(root: Node) -> Iterator[Node]:
    return (node for node, _ in _walk_with_redirects(root))


def _walk_with_redirects(root: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Each node, with the redirects that follow it. They are passed down, since a node's parent is slow to find."""
    stack: list[tuple[Node, list[Node]]] = [(root, [])]
    while stack:
        node, following = stack.pop()
        if node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(_text(node)):
            continue
        yield node, following
        own = node.children_by_field_name("redirect")
        for child in reversed(node.named_children):
            ends_it = node.type in ("list", "pipeline") and child.end_byte == node.end_byte
            if not (node.type == "command" and _is_plain_variable(child)):
                stack.append((child, following if ends_it else own))


def _words(command: Node, redirects: list[Node]) -> list[Word]:
    if command.type != "command":
        return [_word(child) for child in command.children]
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # In `rm >log -r x`, the parser takes the last two words for more destinations.
    for redirect in redirects:
        nodes += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
    return [_word(node) for node in nodes]


def _word(node: Node) -> Word:
    text = _text(node)
    if any(part.type not in _LITERAL or (part.type != "raw_string" and _substitutes(part)) for part in _walk(node)):
        return Word(text, known=not node.is_named)
    try:
        (value,) = shlex.split(text)
    except ValueError:
        return Word(text, known=False)
    bare = "".join(_text(part) for part in _walk(node) if part.type == "word")
    if len(text) > MAX_PATTERN and re.search(r"[*?\[{]", bare):
        return Word(text, known=False)
    return Word(value, expands=bool(re.search(r"[*?\[]|\{.*(,|\.\.)|^~", bare)))


def _substitutes(node: Node) -> bool:
    return node.type in ("word", "string_content") and bool(re.search(r"[$`]", _text(node)))


def _text(node: Node) -> str:
    return (node.text or b"").decode()
