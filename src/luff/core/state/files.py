"""What an agent knows of each file: which content it last met, and how much of that it was shown."""

from msgspec import Struct, field

from luff.core import events as ev


class KnownFiles(Struct):
    _digests: dict[str, str] = field(default_factory=dict)
    _unseen_from: dict[str, int] = field(default_factory=dict)  # of those not seen whole
    _just_read: set[str] = field(default_factory=set)  # in this step, so that the model has yet to see the result

    def has_changed(self, name: str, digest: str) -> bool:
        return self._digests.get(name, digest) != digest

    def unseen_from(self, name: str, digest: str) -> int | None:
        """The first line of this content that no result has shown, or None if they have shown it all."""
        return self._unseen_from.get(name) if self._digests.get(name) == digest else 1

    def had_seen(self, name: str, digest: str) -> bool:
        """Whether the model knew all of this content when it wrote the calls that are now running."""
        return self.unseen_from(name, digest) is None and name not in self._just_read

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted():
                self._just_read.clear()
            case ev.ToolFinished():
                for name, digest in event.digests.items():
                    if name not in event.changed and self.unseen_from(name, digest) is not None:
                        self._just_read.add(name)
                    self._digests[name] = digest
                    self._unseen_from.pop(name, None)
                self._unseen_from.update(event.unseen_from)
            case ev.FilesRestored():
                for name in event.paths:
                    self._digests.pop(name, None)
