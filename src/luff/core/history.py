"""An agent's whole history, and the view of it that a model with a given window gets.

Compaction removes nothing. It adds a fold: a text that stands for the entries up to some point, in the view of any
model whose window is no larger than the one it was made for. So a spell on a small model costs a large one nothing.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from luff.core.conversation import Entry, Input, Reply, size_of, without_images


class Compaction(Struct, frozen=True):
    upto: int
    window: int | None  # None if the user asked for it, so that it holds for every model
    summary: str  # as the model wrote it, for the next fold to build on
    text: str  # as it is sent
    partial: bool = False  # There was too much for one request, and another fold follows.


class History(Struct):
    entries: list[Entry] = field(default_factory=list)
    size: int = 0
    answered: int = 0  # how many entries stand before the end of the last whole reply
    _compactions: list[tuple[Compaction, int]] = field(default_factory=list)  # each with the size of what it stands for
    _unsigned: int = 0  # how many entries have no signed part

    def __deepcopy__(self, memo: object) -> "History":
        """Entries never change, so a copy shares them."""
        return replace(self, entries=list(self.entries), _compactions=list(self._compactions))

    @property
    def has_images(self) -> bool:
        return any(entry.images for entry in self.entries if not isinstance(entry, Reply))

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.size += size_of(entry)
        if isinstance(entry, Reply) and not entry.cut:
            self.answered = len(self.entries)

    def pop(self) -> Entry:
        self.size -= size_of(self.entries[-1])
        return self.entries.pop()

    def compaction_for(self, window: int) -> Compaction | None:
        return self._applying(window)[0]

    def view(self, window: int) -> list[Entry]:
        fold = self.compaction_for(window)
        return [Input(fold.text), *self.entries[fold.upto :]] if fold else self.entries

    def size_for(self, window: int) -> int:
        fold, replaced = self._applying(window)
        return self.size - replaced + (size_of(Input(fold.text)) if fold else 0)

    def add_compaction(self, fold: Compaction) -> None:
        self._compactions.append((fold, self.size - sum(map(size_of, self.entries[fold.upto :]))))

    def drop_signatures(self) -> None:
        signed = self.entries[self._unsigned :]
        self.entries[self._unsigned :] = map(_without_signature, signed)
        self._unsigned = len(self.entries)

    def drop_images(self) -> None:
        self.entries = list(map(without_images, self.entries))
        self.size, folds, self._compactions = sum(map(size_of, self.entries)), self._compactions, []
        for fold, _ in folds:
            self.add_compaction(fold)

    def _applying(self, window: int) -> tuple[Compaction | None, int]:
        for fold, replaced in reversed(self._compactions):
            if fold.window is None or fold.window >= window:
                return fold, replaced
        return None, 0


def _without_signature(entry: Entry) -> Entry:
    is_signed = isinstance(entry, Reply) and entry.opaque is not None and entry.opaque.is_signed
    return replace(entry, opaque=None) if is_signed else entry
