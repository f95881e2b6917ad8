"""What runs unasked in a session: listing it, adding to it and taking it back."""

from pathlib import Path

from luff.core import events as ev
from luff.core.inbox import checked_text
from luff.core.standing import Permission
from luff.errors import NotFoundError, UsageError
from luff.presentation.questions import meaning_of_grant
from luff.sessions.past import Past
from luff.settings import files
from luff.settings.project import lineage
from luff.tools.rule_set import Rule

MAX_RULE_CHARACTERS = 2000


def listed(past: Past, *, with_files: bool) -> list[Permission]:
    found = [Permission(rule, "session") for rule in past.state.allows]
    to_jobs = {f"input:{job}" for job in past.state.summary.jobs}
    grants = [grant for grant in sorted(past.state.grants) if grant in to_jobs or not grant.startswith("input:")]
    found += [Permission(grant, "session", meaning_of_grant(grant)) for grant in grants]
    for file, rules in files.rule_files(past.tree.root).items() if with_files else ():
        found += [Permission(rule, "user" if file == files.own_file() else "project") for rule in rules.allow]
    return found


async def allow(past: Past, rule: str, tools: list[str]) -> None:
    rule = checked(rule, tools, past.tree.root)
    await past.mailbox.record(lambda summary: [ev.Allowed(rule)])


def checked(rule: str, tools: list[str], root: Path) -> str:
    if len(rule := checked_text(rule).strip()) > MAX_RULE_CHARACTERS:
        raise UsageError(f"A rule can have {MAX_RULE_CHARACTERS:,} characters.")
    Rule.parse(rule, tools, lineage(root), denies=False)
    return rule


async def revoke(past: Past, rule: str, *, with_files: bool) -> bool:
    """Wherever it stands. Returns whether that changed a file of settings."""
    is_the_sessions = rule in past.state.allows or rule in past.state.grants
    changed = files.remove_allow_rule(past.tree.root, rule) if with_files else []
    if not (is_the_sessions or changed):
        raise NotFoundError(f"Neither session {past.mailbox.id} nor its settings have the allow rule {rule!r:.200}.")
    await past.mailbox.record(lambda summary: [ev.Revoked(rule)])
    return bool(changed)
