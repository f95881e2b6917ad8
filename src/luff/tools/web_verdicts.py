"""The verdict on fetching a web address."""

from luff.core.events import Preview, QuestionAsked
from luff.core.verdicts import RULES, Allow, Ask, Verdict
from luff.tools.addresses import Address, address_of
from luff.tools.rule_set import RuleSet
from luff.tools.situation import Situation, denied_by
from luff.tools.toolbox import WEB_FETCH

PRIVATE = "It is a private address: this machine, or its network."


def on_address(situation: Situation, url: str, allow: Allow) -> Verdict:
    """A host is approved by name. A private one is approved by name and port, and by nothing wider."""
    address, rules = address_of(url), situation.rules
    if rule := next((it for it in rules.denying(WEB_FETCH) if address.is_covered_by(it.pattern or "*")), None):
        return denied_by(rule)
    if _is_allowed_though_private(address, rules):
        return allow
    is_private = address.is_plainly_private or address.host in situation.private_hosts
    has_no_network = situation.sandbox is not None and not situation.sandbox.settings.network
    is_covered = any(address.is_covered_by(rule.pattern or "*") for rule in rules.allowing(WEB_FETCH))
    if not is_private and (is_covered or (situation.mode == "yolo" and not has_no_network)):
        return allow
    offer = f"{WEB_FETCH}({address.host_and_port if is_private else address.host})"
    reason = PRIVATE if is_private else ""
    remedy = f"{reason} The user can allow it with the rule {offer}.".lstrip()
    question = f"Fetch this from {address.host}?"
    return Ask(allow, question, remedy, Preview("text", address.url), grant=RULES, rules=(offer,), reason=reason)


def may_reach_private(url: str, asked: QuestionAsked | None, rules: RuleSet) -> bool:
    """For a call that has been allowed: whether a rule, or the question that the user answered, covers that."""
    return (asked is not None and PRIVATE in asked.reason) or _is_allowed_though_private(address_of(url), rules)


def _is_allowed_though_private(address: Address, rules: RuleSet) -> bool:
    return any(rule.pattern == address.host_and_port for rule in rules.allowing(WEB_FETCH))
