"""Changing what runs unasked: /permissions, and the rule that an approval offers."""

from collections.abc import Sequence

from msgspec.structs import replace

from luff.caller import only_for_the_user
from luff.core.events import QuestionAsked
from luff.core.standing import Permission
from luff.settings import files
from luff.terminal.menu import Choice
from luff.terminal.switcher import Switcher

_ADD = "add a rule"


async def manage(switcher: Switcher) -> None:
    only_for_the_user("gives permissions")
    screen, session = switcher.screen, switcher.current.session
    permissions = await session.permissions()
    choices = [Choice(str(index), it.meaning or it.rule, it.scope) for index, it in enumerate(permissions)]
    picked = await screen.pick("What runs unasked", [*choices, Choice(_ADD, "Add a rule…", "such as shell(pytest *)")])
    if picked == _ADD:
        if rule := await screen.ask("Allow rule, such as shell(pytest *)"):
            await _keep_where_asked(switcher, [rule])
    elif picked is not None:
        await _change(switcher, permissions[int(picked)])


async def _change(switcher: Switcher, chosen: Permission) -> None:
    screen, session = switcher.screen, switcher.current.session
    can_edit = not chosen.meaning and chosen.scope != "user"
    actions = [Choice("revoke", "Revoke it"), *([Choice("edit", "Edit it")] if can_edit else [])]
    action = await screen.pick(chosen.meaning or chosen.rule, actions)
    if action == "edit":
        edited = await screen.ask("Allow rule", chosen.rule)
        if not edited or edited == chosen.rule:
            return
        await keep(switcher, [edited], in_project=chosen.scope == "project")
    if action:
        await session.revoke(chosen.rule)


async def edit_offer(switcher: Switcher, question: QuestionAsked) -> bool:
    """Returns whether the user kept the rules that they made of it."""
    rules = []
    for offered in question.rules:
        if (rule := await switcher.screen.ask("Always allow (empty leaves it out)", offered)) is None:
            return False
        if rule:
            rules.append(rule)
    return bool(rules) and await _keep_where_asked(switcher, rules)


async def keep(switcher: Switcher, rules: Sequence[str], *, in_project: bool) -> None:
    if not in_project:
        for rule in rules:
            await switcher.current.session.allow(rule)
        return
    settings = switcher.agent.options.settings
    switcher.agent.check(replace(settings, permissions=replace(settings.permissions, allow=tuple(rules))))
    path = files.add_rules_to_project(switcher.current.root, "allow", rules)
    switcher.printer.say(f"Added {', '.join(rules)} to {path}.")
    await switcher.reload()
    if not switcher.current.session.ownership.runs_here:  # The process that runs it has read its settings already.
        await keep(switcher, rules, in_project=False)


async def _keep_where_asked(switcher: Switcher, rules: Sequence[str]) -> bool:
    scopes = [Choice("session", "In this session"), Choice("project", "In this project", ".luff/settings.json")]
    if scope := await switcher.screen.pick(f"Always allow {', '.join(rules)}", scopes):
        await keep(switcher, rules, in_project=scope == "project")
    return bool(scope)
