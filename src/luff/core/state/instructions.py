"""The instructions that an agent has come upon in its work: subfolders' guides, and skills. They outlast a summary."""

from msgspec import Struct, field

from luff.core import events as ev

USE_SKILL = "use_skill"


class Instructions(Struct):
    guides: dict[str, str] = field(default_factory=dict)  # by path
    skills: dict[str, str] = field(default_factory=dict)  # by name, the latest last

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.GuideFound():
                self.guides[event.path] = event.text
            case ev.ToolFinished(is_error=False) if event.name == USE_SKILL:
                name = str(event.arguments.get("name"))
                self.skills.pop(name, None)
                self.skills[name] = event.result
