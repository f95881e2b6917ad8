from luff.routing.health import Address, Health, Mark

BIG, SMALL, PAID = Address("p", "free", "big"), Address("p", "free", "small"), Address("p", "paid", "big")


def marked(state, kind, until=None, scope="model", health=None):
    return (health or Health()).marked(BIG.key(scope), Mark.made(state, kind, "why", until, 0), 0)


def test_capacity_clears_after_30_s_and_quota_at_its_reset_time_or_after_an_hour():
    for health, seconds in [
        (marked("terminal", "capacity"), 30),
        (marked("terminal", "quota", 500), 500),
        (marked("terminal", "quota"), 3600),
    ]:
        assert health.blocks(BIG, seconds - 1)
        assert (health.blocks(BIG, seconds), health.snapshot(seconds)) == (None, {})


def test_a_sticky_model_gets_one_attempt_a_turn():
    health = marked("sticky_retry", "rate_limit")
    assert (health.blocks(BIG, 1), health.blocks(BIG, 1, tried=True).kind) == (None, "rate_limit")


def test_sticky_never_overwrites_terminal():
    terminal = marked("terminal", "quota")
    assert marked("sticky_retry", "network", health=terminal) == terminal
    assert marked("terminal", "quota", health=marked("sticky_retry", "network")) == terminal


def test_a_mark_covers_a_model_a_credential_or_a_provider():
    blocked = {
        scope: [bool(marked("terminal", "auth", scope=scope).blocks(each, 1)) for each in (BIG, SMALL, PAID)]
        for scope in ("model", "credential", "provider")
    }
    assert blocked == {"model": [True, False, False], "credential": [True, True, False], "provider": [True] * 3}


def test_a_success_heals_the_model_and_all_above_it():
    assert marked("terminal", "network", scope="provider", health=marked("terminal", "quota")).healed(BIG) == Health()


def test_the_first_available_comes_with_those_skipped_and_why():
    addresses = {"big": BIG, "small": SMALL, "paid": PAID}
    found = marked("terminal", "quota", 600).first_available(addresses, addresses.get, 0, unfit={"small": "tiny"}.get)
    assert found == ("paid", {"big": "quota, for another 10 min", "small": "tiny"})
