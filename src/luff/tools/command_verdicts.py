"""The verdict on a shell command, and on what the model types into one."""

import re
import shlex

from msgspec.structs import replace

from luff.core.events import Preview
from luff.core.verdicts import RULES, Allow, Ask, Refuse, Verdict
from luff.tools import commands, offers
from luff.tools.path_verdicts import rule_for_folder_of
from luff.tools.readers import Reading
from luff.tools.rule_set import SHELL
from luff.tools.script import Word, parse
from luff.tools.situation import PLAN_MODE, Situation, denied_by, in_doubt
from luff.tools.traits import Arguments

INTERRUPT = "\x03"
_IN_PLAN_MODE = "This is plan mode, and it may change something."


def reading_of(situation: Situation, command: str) -> Reading:
    script = parse(command)
    if not situation.posix_shell:
        script.plain = script.literal = script.complete = False
    return Reading(script, situation.workspace, situation.sandbox)


def on_command(situation: Situation, arguments: Arguments, allow: Allow) -> Verdict:
    """It runs unasked if each of its commands only reads, or is covered by an allow rule."""
    command = arguments["command"]
    reading, preview = reading_of(situation, command), Preview("command", command)
    allow = replace(
        allow,
        is_command=True,
        background=arguments.get("background", False) or arguments.get("interactive", False),
        preview=preview,
        watched=not reading.changes_nothing() or situation.is_hooked(SHELL),
    )
    how = " interactively" if arguments.get("interactive") else " in the background" if allow.background else ""
    ask = Ask(allow, f"Run this command{how}?", remedy="", preview=preview)
    breaks_plan_mode = situation.mode == "plan" and not _only_reads(reading)
    if breaks_plan_mode and situation.may_only_read:
        return PLAN_MODE
    if verdict := under_deny_rules(situation, reading, ask):
        return verdict
    if situation.mode == "yolo":
        return allow
    if secret := reading.secret_shown():
        return replace(_about_secret(ask, secret), grant=None if breaks_plan_mode else f"shell:{command}")
    if breaks_plan_mode:  # No rule counts here, since a rule for a formatter, say, is one for changing files.
        return replace(ask, remedy=_IN_PLAN_MODE, reason=_IN_PLAN_MODE)
    if situation.allowed_outright(SHELL) or situation.commands_run_unasked:
        return allow
    rules = _rules_that_it_lacks(situation, reading) if reading.is_plain else None
    if rules == []:
        return allow
    which = f"the rule {rules[0]}" if rules and len(rules) == 1 else "a rule such as shell(pytest *)"
    ask = replace(ask, remedy=f"The user can allow it with {which}, or with the approval mode yolo.")
    if rules and f"shell:{command}" not in situation.grants:
        return replace(ask, grant=RULES, rules=tuple(rules))
    return replace(ask, grant=f"shell:{command}")


def on_input(situation: Situation, arguments: Arguments, allow: Allow) -> Verdict:
    """A job may be a shell or an interpreter, so its input is judged as a command that no pattern allows."""
    job, text = arguments["id"], arguments["input"]
    allow = replace(allow, watched=True, preview=Preview("text", text))
    ask = Ask(allow, f"Type this into job {job}?", remedy="", preview=allow.preview)
    if text == INTERRUPT:
        return allow
    if situation.may_only_read:
        return PLAN_MODE
    if verdict := situation.denied_outright(SHELL) or under_deny_rules(situation, reading_of(situation, text), ask):
        return verdict
    if situation.mode == "plan":
        return replace(ask, remedy=_IN_PLAN_MODE, reason=_IN_PLAN_MODE)
    if situation.mode != "yolo" and (secret := reading_of(situation, text).secret_shown()):
        return _about_secret(ask, secret)
    is_allowed = any(map(situation.allowed_outright, (SHELL, "job"))) or situation.commands_run_unasked
    if situation.mode == "yolo" or is_allowed:
        return allow
    return replace(ask, remedy="The user can allow input to jobs with the rule job.", grant=f"input:{job}")


def objection_to(situation: Situation, command: str) -> str | None:
    reading = reading_of(situation, command)
    if situation.mode == "plan" and not _only_reads(reading):
        return PLAN_MODE.reason
    unused = Ask(Allow(read_only=False), question="", remedy="")
    verdict = situation.denied_outright(SHELL) or under_deny_rules(situation, reading, unused)
    return verdict.reason if verdict else None


def under_deny_rules(situation: Situation, reading: Reading, ask: Ask) -> Refuse | Ask | None:
    """What no mode lifts: a command that a rule forbids, changes a guarded path, or reaches a closed file."""
    denying = situation.rules.denying(SHELL)
    verdicts = [(rule, commands.could_run(rule.pattern or "*", reading.script)) for rule in denying]
    if rule := next((rule for rule, verdict in verdicts if verdict), None):
        return denied_by(rule)
    if refusal := _changes_a_guarded_path(situation, reading):
        return refusal
    if closed := reading.closed_reached(has_rules=situation.rules.closes_files):
        if closed.is_named:
            return Refuse(f"It uses {closed.name}, and {closed.reason}.", denied=True)
        unknown = "Luff cannot tell whether it would print a closed file"
        why = f"it would print {closed.name}, and {closed.reason}" if closed.name else unknown
        return Refuse(f"Not run: {why}. Narrow it, or use the grep tool.")
    if rule := next((rule for rule, verdict in verdicts if verdict is None), None):
        return in_doubt(ask, f"runs something that the deny rule {rule.text} forbids")
    return None


def _about_secret(ask: Ask, secret: str) -> Ask:
    warning = f"It may print {secret}, which is a usual place for secrets."
    return replace(ask, remedy=f"{warning} The user can allow that with the rule read_file({secret}).", reason=warning)


def _changes_a_guarded_path(situation: Situation, reading: Reading) -> Refuse | None:
    guarding, workspace = situation.rules.guarding, situation.workspace
    for path in reading.changed_paths() if guarding else ():
        spellings = workspace.spellings(path)
        if rule := next((rule for rule in guarding if any(map(rule.matches_as_file_or_folder, spellings))), None):
            name = workspace.name(spellings[0])
            return Refuse(f"It changes {name}, and the deny rule {rule.text} forbids that.", denied=True)
    return None


def _rules_that_it_lacks(situation: Situation, reading: Reading) -> list[str] | None:
    """The allow rules with which a plain command line would run unasked, or None if there can be none."""
    patterns, rules = [rule.pattern or "*" for rule in situation.rules.allowing(SHELL)], list[str]()
    script = reading.script
    has_cd = any(words[0].text in ("cd", "pushd") for words in script.commands)
    for place, (words, outside) in enumerate(zip(script.commands, reading.outside_paths(), strict=True)):
        is_fed = place in script.piped or bool(script.inputs)
        if outside is None and has_cd and reading.leaves_the_project:
            return None
        if outside == [] or commands.is_allowed(words, patterns, is_fed=is_fed):
            continue
        folders = [rule_for_folder_of(path) for path in outside or ()]
        general = offers.general_patterns(commands.without_timing(words))
        if folders and all(folders) and not situation.workspace.confined:
            rules += folders
        elif general and commands.is_allowed(words, general):
            rules += (f"{SHELL}({pattern})" for pattern in general)
        elif not (is_fed or has_cd) and (exact := _exact_pattern(words)):  # Either would be part of what it does.
            rules.append(f"{SHELL}({exact})")
        else:
            return None
    return list(dict.fromkeys(rules))


def _exact_pattern(words: list[Word]) -> str | None:
    """In a rule, a `*` of the command's own would match anything, and a space would part a word in two."""
    return None if any(re.search(r"[*\s]", word.text) for word in words) else shlex.join(word.text for word in words)


def _only_reads(reading: Reading) -> bool:
    return reading.is_plain and all(outside == [] for outside in reading.outside_paths())
