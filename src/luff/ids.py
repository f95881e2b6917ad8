"""Ids for sessions, turns and messages."""

import secrets


def new_id() -> str:
    return secrets.token_hex(6)


def new_secret_id() -> str:
    """For a published agent's callers, to know an id is to be allowed to use it."""
    return secrets.token_hex(16)
