"""The parsers that take a text, each with the pieces that its language is made of and the errors that are its own."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import luff
from luff.acp import slash as editor_slash
from luff.core import attached, mentions, typed_answers
from luff.core import events as ev
from luff.core.conversation import Call
from luff.core.inbox import OutgoingMessage
from luff.core.summary import Summary
from luff.decoding import decode
from luff.errors import ModelUnavailableError, UsageError
from luff.providers import headers, lessons, loose_json, written_calls
from luff.providers.failures import classify
from luff.providers.tagged_thinking import Splitter
from luff.providers.traits import Traits
from luff.settings import prompt_history
from luff.store import search
from luff.testing import ScriptedModel
from luff.tools import addresses, editing, globs, guides, near_misses, toolbox
from luff.tools.errors import ToolError
from luff.tools.front_matter import read_document
from luff.tools.path_patterns import PathPattern
from luff.tools.prompt_files import PromptCommands
from luff.tools.redraws import Redraws
from luff.tools.workspace import Workspace

TOOLS = [tool.spec for tool in toolbox.assemble(True, (), None).values()]
RULES = {"allow": ["shell(make test *)"], "deny": ["shell(git push *)", "read_file(closed/)", "write_file(tests/)"]}


class Place:
    """A small project, for the parsers that read one."""

    def __init__(self, folder):
        self.folder = folder.resolve()
        self.workspace = Workspace(self.folder, self.folder, self.folder / "out")

    def file_with(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(text))
        return path

    def verdict(self, command, *allowed):
        policy = self._policy_with(allowed) if allowed else self._policy
        return policy.assess(Call("", "shell", {"command": command}))

    @cached_property
    def prompt_commands(self):
        self.file_with(".luff/commands/fix.md", "Fix $1, then $ARGUMENTS[1]: $ARGUMENTS")
        return PromptCommands(self.workspace, {}, users=False)

    @cached_property
    def _policy(self):
        return self._policy_with(())

    def _policy_with(self, allowed):
        async def policy():
            settings = {"permissions": RULES | {"allow": [*RULES["allow"], *allowed]}}
            options = {"workspace": self.folder, "store": ":memory:", "settings": settings, "on_question": print}
            async with luff.Agent(ScriptedModel([]), **options) as agent:
                return agent._opened.builder.policy_for_new_session()

        return asyncio.run(policy())


@dataclass(frozen=True)
class Parser:
    read: Callable[[str, Place], object]
    pieces: tuple[str, ...]
    errors: tuple[type[Exception], ...]


PARSERS: dict[str, Parser] = {}


def parser(*pieces, errors=()):
    def register(read):
        PARSERS[read.__name__] = Parser(read, pieces, errors)
        return read

    return register


def as_bytes(text):
    """A piece such as "\\udcff" stands for a byte that is not UTF-8."""
    return text.encode(errors="surrogateescape")


def words(text):
    """The pieces in a text that has `¦` between them."""
    return text.split("¦")


def with_open_question():
    summary = Summary("s")
    summary.apply(ev.QuestionAsked("q", "agent", "Which?", ("One",), "One", seq=1))
    return summary


# What a model or its provider writes


@parser(*words('{¦}¦[¦]¦"¦\'¦a¦"a"¦:¦,¦ ¦\n¦1¦1e999¦NaN¦\\¦\\d¦\\u¦\\ud800¦```¦json¦//¦/*¦0x¦-'), errors=(ValueError,))
def json_of_a_model(text, place):
    return loose_json.read(text)


@parser(*words('<tool_call>¦<function=¦[TOOL_CALLS]¦{"name":¦"shell"¦,"arguments":¦{¦}¦[¦]¦>¦```¦~~~¦`¦\n¦ ¦a¦.'))
def written_call(text, place):
    return written_calls.has_one(text, ["shell"])


@parser(*words("<think>¦</think>¦<thinking>¦</thinking>¦<¦</¦think¦ ¦\n¦a"))
def tagged_thinking(text, place):
    splitter = Splitter()
    return [splitter.feed(text[start : start + 7]) for start in range(0, len(text), 7)], splitter.end()


@parser(
    *words('try again in ¦"retryDelay": "¦"retry_after":¦"resets_at":¦regain access on ¦0000-01-01¦ at 24:00 UTC'),
    *words('1¦9999999999¦.¦s¦mo¦ ¦model¦ not found¦context¦too long¦tools¦"quotaId": "¦can only afford ¦messages¦user'),
    *words('insufficient_quota¦{"error":¦[¦"¦\udcff¦\u017f¦\u0130¦\u0663'),
)
def complaint(text, place):
    failures = [classify(status, as_bytes(text), {"retry-after": text[:40]}, 1e9) for status in (400, 429)]
    return [(lessons.learned(Traits(), it, is_quick=False), lessons.affordable(it)) for it in failures]


@parser(*words('functions_¦read_file¦Read¦_¦__channel__¦{¦}¦[¦]¦"¦"path":¦a¦a/¦\0¦é¦ ¦,¦1¦\u2019'))
def near_miss(text, place):
    calls = [(text, {"path": "a"}), ("read_file", {"path": text}), ("write_file", {text: 1}), ("glob", {"args": text})]
    return [near_misses.repaired(Call("c", name, given), TOOLS, place.folder) for name, given in calls]


@parser(*words("a¦b¦ ¦\t¦\n¦\r\n¦\r¦1\t¦\\n¦\\¦\u2019¦'¦\xa0¦e\u0301¦\u0301¦(¦\x0c¦|"), errors=(ToolError,))
def edit(text, place):
    """The text is the file, `old` and `new`, with bars between them. With no bar, it is a file that is edited."""
    content, old, new = [*text.split("|", 2), "a  b\n b", "a  c\n b"][:3]
    return editing.replaced(as_bytes(content), old, new, False, may_quote=True)


@parser(*words("*¦**¦/¦?¦[¦]¦!¦^¦-¦{¦}¦,¦\\¦a¦z¦.¦("), errors=(ToolError,))
def glob_pattern(text, place):
    return globs.matcher(text)("a/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.b")


@parser(*words("http://¦//¦[¦]¦:¦::1¦@¦%¦.¦a¦1¦127.1¦0x¦99999¦/¦?¦#¦é¦xn--¦\\¦ ¦\0"), errors=(ToolError,))
def web_address(text, place):
    """Nothing is looked up or fetched."""
    address = addresses.address_of(text)
    return address.url, address.is_plainly_private


@parser(
    *words(
        "cat ¦echo ¦ls ¦rm ¦sed ¦-n ¦-i ¦awk ¦cd ¦time ¦env ¦bash -c ¦xargs ¦find ¦-exec ¦uv run ¦pytest ¦python -m "
    ),
    *words("npm run ¦test¦git push¦ ¦a¦x=¦;¦&&¦|¦\n¦>¦<¦<<E¦$(¦(¦)¦`¦'¦\"¦\\¦#¦{¦}¦,¦[¦*¦${¦\0¦é"),
)
def shell_command(text, place):
    """It is only judged. Nothing runs."""
    return place.verdict(text)


# What a file or a command holds


@parser(
    *words("---\n¦...\n¦-¦name¦description¦: ¦:¦ ¦  ¦\n¦\r¦a¦'¦\"¦[¦{¦}¦&a ¦*a¦? ¦!¦|¦>¦ #¦%¦\\¦\\U99999999¦\udcff¦\0"),
    errors=(ToolError,),
)
def front_matter(text, place):
    documents = (read_document(place.file_with("skill.md", each)) for each in (f"---\n{text}\n---\nBody", text))
    return [(document.head, document.description) for document in documents]


@parser(*words("@¦a¦.md¦AGENTS.md¦a/¦~a¦\\ ¦ ¦\t¦\n¦```¦~~~¦`¦<!--¦-->¦(¦_¦'¦#¦\0¦\udcff"))
def guide(text, place):
    place.file_with("AGENTS.md", text)
    return guides.at_start(place.workspace, users=False)


@parser(*words("\x1b¦[¦]¦1¦;¦m¦G¦ ¦\x07¦\\¦\r¦\n¦\x08¦a¦\0¦\udcff"))
def redrawn_output(text, place):
    redraws, data = Redraws(), as_bytes(text)
    return [redraws.finished_lines(data[start : start + 4096]) for start in range(0, len(data), 4096)], redraws.flush()


@parser(*words("a¦ ¦\n¦é¦任¦\ufeff¦\0¦\udcff¦\udcfe¦\udce9¦\udc81¦\udca0¦\x1b$B¦+"))
def bytes_of_a_file(text, place):
    return decode(as_bytes(text))


@parser(*words('{¦}¦[¦"¦"text":¦"time":¦"workspace":¦1¦,¦\n¦a¦\\ud800¦\udcff'))
def history_of_prompts(text, place):
    return prompt_history.latest(place.file_with("history.jsonl", text))


# What a user writes


@parser(*words("*¦**¦/¦?¦[¦]¦!¦#¦^¦-¦\\¦a¦z¦.¦ ¦~a¦É"), errors=(ValueError,))
def path_pattern(text, place):
    path = place.folder / "a" / ("a" * 20)
    return [PathPattern(text, [place.folder], denies=denies).matches(path) for denies in (True, False)]


@parser(*words("/fix ¦/¦review¦/undo¦ ¦\n¦a¦'¦\"¦\\¦$1¦@¦:¦."), *attached.TYPED_TEXT_ENDS, errors=(UsageError,))
def slash_line(text, place):
    return editor_slash.find(text, ()), mentions.may_expand(text), place.prompt_commands.expanded(text)


@parser(*words('<attachment name=¦"¦"!a">\n¦!¦\\¦>¦\n¦</attachment>¦a'))
def attachments(text, place):
    message = attached.TYPED_TEXT_ENDS[0] + text
    return attached.split(message), attached.outputs(message)


@parser(*words("/answer¦ ¦\n¦a¦\0¦\udcff"), *attached.TYPED_TEXT_ENDS, errors=(UsageError,))
def typed_answer(text, place):
    return typed_answers.accept(with_open_question(), "m", OutgoingMessage(text, "next"))


@parser(*words("a¦É¦ß¦ ¦%¦*¦[¦]¦^¦\\¦\0¦\udcff"), errors=(UsageError,))
def search_query(text, place):
    return [(search.in_any_case(word), search.roughly(word)) for word in search.words_of(text)]


@parser(*words("a¦X-¦:¦ ¦\n¦\r¦$¦{¦}¦SET¦é¦content-length"), errors=(UsageError, ModelUnavailableError))
def header(text, place):
    from_variable = headers.from_anthropic_variable({headers.ANTHROPIC_VARIABLE: text})
    return from_variable, headers.from_settings({"name": text}, "headers", {"SET": "value"})
