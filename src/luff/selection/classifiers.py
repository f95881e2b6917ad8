"""The classifiers that settings ask for. With a local one, no hosted one is ever asked, even if that one fails."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from luff.core.conversation import Usage
from luff.core.events import Opinion
from luff.errors import LuffError, ModelUnavailableError, UsageError
from luff.providers.base import Model, ModelFailure
from luff.providers.catalogue import is_local
from luff.routing import classifiers, policy
from luff.routing.classifiers import BabbleError, Classifier, Rating
from luff.routing.strategies import RouteRequest
from luff.selection.models import Models
from luff.selection.utility_models import UtilityModels, ask
from luff.settings.schema import EMBEDDED, GemmaRouter, Routing, Settings
from luff.threads import in_thread

if TYPE_CHECKING:
    from luff.local.embedded import Embedded

T = TypeVar("T")

# Where someone is watching, a prompt that is already there gets its request out before any loading begins.
WARM_AFTER_SECONDS = 0.3


class Classifiers:
    """Gemma's settings are those that the process started with. An `impatient` one waits for nothing to load."""

    def __init__(self, models: Models, helpers: UtilityModels, gemma: GemmaRouter, *, impatient: bool) -> None:
        self._models, self._helpers, self._gemma, self._impatient = models, helpers, gemma, impatient
        self._gemma_model: Model | None = None
        self._background: dict[str, asyncio.Task[Any]] = {}

    def check(self, settings: Settings) -> None:
        if self._gemma.enabled:
            from luff.local import gemma

            gemma.target(self._gemma.classifier)
        name = settings.routing.local_classifier
        if settings.routing.examples:
            from luff.local import embedded

            embedded.own_examples(settings.routing.examples)
        if name and name != EMBEDDED and not is_local(name):
            try:
                is_here = self._models.catalogue.target(name).is_on_this_machine
            except LuffError as error:
                raise UsageError(f'routing.localClassifier is "embedded" or a model. {error}') from None
            if not is_here:
                raise UsageError(f"routing.localClassifier: {name} is not on this machine. Put it in routing.utility.")

    async def prepare(self, routing: Routing) -> None:
        """Download what is missing, if the user agrees, and start loading it."""
        name = routing.local_classifier
        if self._gemma.enabled:
            self._start_gemma()
        try:
            if name == EMBEDDED:
                from luff.local import embedded

                if not embedded.is_downloaded():
                    await in_thread(lambda: embedded.download(self._models.consent))
                self._embedded(routing)
            elif name and (served := getattr(await self._models.get(name), "served", None)):
                self._once(name, served)
        except ModelUnavailableError as error:
            self._models.notify(f"routing.localClassifier: {error}")
        except UsageError as error:
            raise UsageError(f"routing.localClassifier: {error}") from None

    async def loaded(self) -> None:
        await asyncio.gather(*self._background.values(), return_exceptions=True)

    async def close(self) -> None:
        for task in self._background.values():
            task.cancel()
        await self.loaded()
        if self._gemma_model:
            await self._gemma_model.close()

    def in_order(self, settings: Settings) -> Iterator[tuple[str, Callable[[RouteRequest], Awaitable[Opinion]]]]:
        routing, local = settings.routing, settings.routing.local_classifier
        if self._gemma.enabled:
            yield "gemma", self._ask_gemma
        if local == EMBEDDED:
            yield EMBEDDED, functools.partial(self._ask_embedded, routing)
        elif local:
            yield "local-classifier", functools.partial(self._ask_local, local)
        if not (local or self._gemma.enabled or routing.classifier == "off"):
            name = "classifier" if routing.classifier == "two-way" else "numerical-classifier"
            yield name, functools.partial(self._ask_hosted, settings)

    async def _ask_hosted(self, settings: Settings, request: RouteRequest) -> Opinion:
        routing, names = settings.routing, policy.utility_models(settings, self._models.catalogue, request.strong)
        if not (name := await self._helpers.first_healthy(names)):
            return Opinion(
                "", None, "no utility model is healthy" if names else "routing.utility names no model to ask"
            )
        classifier: Classifier[Any]
        classifier = (
            classifiers.two_way() if routing.classifier == "two-way" else classifiers.numerical(routing.threshold)
        )
        query = classifier.query(bounded=is_local(name))
        reply = await self._helpers.ask(name, query, classifiers.shown(request), routing.deadline)
        return _read(classifier, request, name, *reply)

    async def _ask_local(self, name: str, request: RouteRequest) -> Opinion:
        if self._impatient and name in self._background and not self._background[name].done():
            return Opinion("", None, "it is still loading")
        return await _ask_here(await self._models.get(name), request, bounded=True)

    async def _ask_gemma(self, request: RouteRequest) -> Opinion:
        from luff.local import gemma
        from luff.providers.http import HttpModel

        self._gemma_model = self._gemma_model or HttpModel(gemma.target(self._gemma.classifier))
        if (starting := self._background.get("gemma")) and not self._impatient:
            await asyncio.wait([starting])
        try:
            return await _ask_here(self._gemma_model, request, bounded=False)
        except ModelFailure as failure:
            if failure.scope == "provider" and starting and not starting.done():
                return Opinion("", None, "its server is still starting")
            if failure.scope == "provider" and starting:
                self._background.pop("gemma", None)
                self._start_gemma()  # for the next turn
            raise

    async def _ask_embedded(self, routing: Routing, request: RouteRequest) -> Opinion:
        if self._impatient and not self._embedded(routing).done():
            return Opinion("", None, "it is still loading")
        loaded = await asyncio.shield(self._embedded(routing))
        return _opinion(Rating(*await in_thread(lambda: loaded.classify(request.text))), request)

    def _embedded(self, routing: Routing) -> "asyncio.Task[Embedded]":
        def load() -> "Embedded":
            from luff.local import embedded

            embedded.download(lambda question: False)
            return embedded.Embedded(embedded.own_examples(routing.examples))

        return self._once(f"{EMBEDDED} {routing.examples}", lambda: in_thread(load))

    def _start_gemma(self) -> None:
        from luff.local import gemma

        async def start() -> None:
            try:
                await in_thread(lambda: gemma.ensure_server(self._gemma.classifier))
            except (ModelUnavailableError, OSError) as error:
                self._models.notify(f"experimental.gemmaModelRouter: {error}")

        if self._gemma.auto_start_server:
            self._once("gemma", start)

    def _once(self, name: str, work: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        async def later() -> T:
            await asyncio.sleep(WARM_AFTER_SECONDS if self._impatient else 0)
            return await work()

        if name not in self._background:
            self._background[name] = asyncio.create_task(later())
        return self._background[name]


async def _ask_here(model: Model, request: RouteRequest, *, bounded: bool) -> Opinion:
    classifier = classifiers.two_way()
    text, usage = await ask(model, classifier.query(bounded=bounded), classifiers.shown(request))
    return _read(classifier, request, model.name, text, usage and replace(usage, cost=0.0))


def _read(classifier: Classifier[Any], request: RouteRequest, name: str, text: str, usage: Usage | None) -> Opinion:
    try:
        opinion = _opinion(classifier.read(text), request)
    except BabbleError as error:
        opinion = Opinion("", None, str(error), failed=True)
    return replace(opinion, asked=name, usage=usage)


def _opinion(rating: Rating, request: RouteRequest) -> Opinion:
    if rating.hard is None:
        return Opinion("", None, rating.reason, score=rating.score)
    return Opinion("", request.strong if rating.hard else request.fast, rating.reason, score=rating.score)
