"""Which sessions to list. Each store turns this into a query of its own."""

from collections.abc import Sequence

from msgspec import Struct

from luff.core.conversation import storable
from luff.errors import UsageError

MAX_WORDS, MAX_CHARACTERS = 10, 200


class Search(Struct, frozen=True, kw_only=True):
    words: Sequence[str] = ()  # Each is in the title, or in something that the user typed. Case does not count.
    workspaces: Sequence[str] | None = None
    busy: bool | None = None
    limit: int | None = None
    offset: int = 0


def words_of(text: str) -> list[str]:
    words = storable(text).replace("\0", " ").split()
    if len(words) > MAX_WORDS or len(text) > MAX_CHARACTERS:
        raise UsageError(f"A search can have {MAX_WORDS} words and {MAX_CHARACTERS} characters.")
    return words


def in_any_case(word: str) -> str:
    """A pattern that reads alike as SQLite's GLOB and as a regular expression. Neither store's own folding of case
    covers all of Unicode, whatever the locale.
    """
    return "".join(map(_one_of, word))


def roughly(word: str) -> str:
    """For SQLite's LIKE, which is far quicker. It matches at least the JSON of every text that has the word."""

    def is_plain(character: str) -> bool:
        has_one_form = character.isascii() or character.lower() == character.upper()
        return has_one_form and character.isprintable() and character not in '"\\'

    return f"%{''.join(character if is_plain(character) else '%' for character in word)}%"


def _one_of(character: str) -> str:
    if character in "^\\":  # The two languages have no class in common for these, so they match any other sign too.
        return "[^a-zA-Z0-9 ]"
    forms = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    return f"[{''.join(sorted(forms))}]"
