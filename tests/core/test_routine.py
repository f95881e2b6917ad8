import ast
import re
from pathlib import Path

import luff
from luff.core import events as ev
from luff.core.state import agent


def classes_in(pattern):
    named = (ast.unparse(node.cls) for node in ast.walk(pattern) if isinstance(node, ast.MatchClass))
    return [getattr(ev, name, None) for name in (each.removeprefix("ev.") for each in named)]


def cases_behind_the_shortcut():
    for file in Path(luff.__file__).parent.rglob("*.py"):
        if "Routine()" in (source := file.read_text("utf-8")):
            for match in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Match)):
                shortcuts = [it for it in match.cases if ev.Routine in classes_in(it.pattern) and not it.guard]
                for case in match.cases[match.cases.index(shortcuts[0]) + 1 :] if shortcuts else ():
                    yield f"{file.name}:{case.pattern.lineno}", classes_in(case.pattern)


def test_no_case_for_a_routine_event_stands_where_it_is_never_reached():
    cases = dict(cases_behind_the_shortcut())
    bases = {base for kind in ev.Routine.__subclasses__() for base in kind.__mro__}
    assert cases and [place for place, classes in cases.items() if bases.intersection(classes)] == []


def test_only_the_calls_and_the_effects_have_a_case_for_the_start_of_a_call():
    """`AgentState.apply` counts on that."""
    parts = [file for file in Path(agent.__file__).parent.glob("*.py") if file.stem not in ("agent", "session")]
    naming = {file.stem for file in parts if re.search(r"Tool(Started|Event)\b", file.read_text("utf-8"))}
    assert naming == {"calls", "effects"}
