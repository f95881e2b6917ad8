"""From a model's name to a model that can be asked."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace

from luff.core.chain import Chain
from luff.errors import ModelUnavailableError, UsageError
from luff.providers.base import Model
from luff.providers.catalogue import Catalogue, is_local
from luff.providers.credentials import Credentials
from luff.providers.target import Target
from luff.routing import policy
from luff.routing.directory import Directory, Facts
from luff.settings.schema import Routing
from luff.threads import in_thread

if TYPE_CHECKING:
    from luff.providers.http import HttpModel

ModelChoice: TypeAlias = str | Model | Sequence[str | Model]


class Models:
    """Opens each model once. `consent` is asked, in a thread, before anything large is downloaded."""

    def __init__(self, catalogue: Catalogue, consent: Callable[[str], bool], notify: Callable[[str], None]) -> None:
        self.catalogue, self.consent, self.notify = catalogue, consent, notify
        self._open: dict[str, Model] = {}
        self._embedded: dict[str, Facts] = {}
        self._served: dict[str, HttpModel] = {}
        self._credentials: dict[tuple[str, str, str], Credentials] = {}
        self._opening = asyncio.Lock()
        self.directory = Directory(catalogue, self._embedded, self._target_of)

    def chain(self, choice: ModelChoice, routing: Routing) -> Chain:
        models = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
        if not models or not all(isinstance(each, str) or hasattr(each, "chat") for each in models):
            raise UsageError(f"{choice!r} is not a model. Give a name such as 'openai:gpt-6-luna', or a list of them.")
        names = [model if isinstance(model, str) else self._adopt(model.name, model) for model in models]
        return policy.chain_for(",".join(names), routing, self.catalogue)

    async def opened(self, chain: Chain) -> tuple[Chain, list[Model]]:
        """The chain under its models' full names, and those of them that can be asked.

        All are opened now, so that a missing key or download shows at the start, and not in the middle of an outage.
        Only the first is measured now, since that may make a server load it.
        """
        usable: dict[str, Model] = {}
        problems: dict[str, ModelUnavailableError] = {}
        for name in chain.models:
            try:
                usable[name] = await (self._unmeasured(name) if usable else self.get(name))
            except ModelUnavailableError as error:
                problems[name] = error
        if not usable:
            raise next(iter(problems.values()))
        for name, problem in problems.items():
            self.notify(f"{problem} The chain goes on without {name}.")
        links = (replace(link, model=usable[link.model].name) if link.model in usable else link for link in chain.links)
        return replace(chain, links=tuple(links)), list(usable.values())

    async def get(self, name: str) -> Model:
        """With its true window, if that can be found."""
        model = await self._unmeasured(name)
        if name in self._served:
            await self._served[name].measure()
        return model

    async def _unmeasured(self, name: str) -> Model:
        if name not in self._open:
            async with self._opening:
                self._open[name] = self._open.get(name) or await self._load(name)
        return self._open[name]

    async def close(self) -> None:
        for model in {id(model): model for model in self._open.values()}.values():
            await model.close()

    def _target_of(self, name: str) -> Target | None:
        return self._served[name].target if name in self._served else None

    def _adopt(self, name: str, model: Model) -> str:
        self._open[name], self._embedded[name] = model, Facts.of_embedded(model.name, model.window)
        return name

    async def _load(self, name: str) -> Model:
        if not is_local(name):
            target = self.catalogue.target(name)
            from luff.providers.http import HttpModel

            account = target.provider, target.api, target.credential
            credentials = self._credentials.setdefault(account, Credentials(target))
            self._served[name] = HttpModel(target, credentials, self.notify)
            return self._served[name]
        from luff.local.weights import open_model

        spec = "" if name == "local" else name.removeprefix("local:")
        try:
            found = await in_thread(lambda: open_model(spec, self.consent, self.notify))
        except ModelUnavailableError as error:
            self._embedded[name] = Facts.of_embedded(name, problem=str(error).rstrip("."))
            raise
        model = self._open.get(found.name, found)
        for alias in (name, model.name):
            self._adopt(alias, model)
        return model
