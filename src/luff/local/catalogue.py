"""What Luff knows about particular local models."""

from pathlib import Path
from typing import Any

import msgspec
import rtoml
from msgspec import Struct, field

from luff.prompts import Profile

_HERE = Path(__file__).parent
_PLACE_OF_EXAMPLES = "{#- The profile's examples go here. -#}"


class Handling(Struct, frozen=True, forbid_unknown_fields=True):
    notice: str | None = None
    examples: str | None = None  # a file beside this one. With it, `chatml.jinja` replaces the model's own template.
    request: dict[str, Any] = field(default_factory=dict)
    prompt: Profile = field(default_factory=Profile)

    def template_text(self) -> str | None:
        if not self.examples:
            return None
        template, examples = ((_HERE / name).read_text("utf-8") for name in ("chatml.jinja", self.examples))
        return template.replace(_PLACE_OF_EXAMPLES, examples)


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    default: bool = False
    size: str | None = None  # of the download, as the user is told
    disk_gb: float = 0  # for the download and its conversion
    memory_gb: float = 0  # that the machine should have
    window: int = 32768
    profile: str | None = None


class Catalogue(Struct, frozen=True, forbid_unknown_fields=True):
    models: list[Entry]
    profiles: dict[str, Handling]

    @classmethod
    def load(cls) -> "Catalogue":
        return msgspec.convert(rtoml.load(_HERE / "catalogue.toml"), cls)

    def entry(self, name: str) -> Entry:
        return next((entry for entry in self.models if entry.name.lower() == name.lower()), Entry(name))

    def handling(self, entry: Entry) -> Handling:
        return self.profiles[entry.profile] if entry.profile else Handling()
