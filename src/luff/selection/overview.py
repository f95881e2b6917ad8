"""The models of a chain with their health, as the faces list them."""

import time
from typing import Literal

from luff.core.chain import Chain, Link
from luff.providers.catalogue import Catalogue
from luff.routing import policy
from luff.routing.directory import Directory
from luff.routing.health import Health, ModelHealth
from luff.selection.health_store import UTILITY, HealthStore
from luff.settings.schema import Settings
from luff.store import Store


async def model_health(
    store: Store, chain: Chain, settings: Settings, catalogue: Catalogue, directory: Directory
) -> list[ModelHealth]:
    main, helpers, now = await HealthStore(store).read(), await HealthStore(store, UTILITY).read(), time.time()

    def row(kind: Literal["auto", "main", "utility", "offered"], link: Link, health: Health) -> ModelHealth:
        facts = directory.facts(link.model)
        mark = None if facts.problem else health.mark_on(facts.address, now)
        return ModelHealth(
            chain=kind,
            model=link.model,
            window=facts.window if facts.is_certain else None,
            max_attempts=link.max_attempts,
            last_resort=link.last_resort,
            state="unavailable" if facts.problem else mark.state if mark else "healthy",
            kind=mark.kind if mark else None,
            reason=mark.reason if mark else facts.problem,
            until=mark.until if mark and mark.until > now else None,
        )

    utility = policy.utility_models(settings, catalogue, chain.models[0])
    return [
        *(row("auto" if chain.auto else "main", link, main) for link in chain.links),
        *(row("utility", Link(name, 1), Health(helpers.marks | main.marks)) for name in utility),
        *(row("offered", Link(name), main) for name in directory.elsewhere(chain.models)),
    ]


async def reset_health(store: Store, directory: Directory, model: str | None) -> None:
    for health_store in (HealthStore(store), HealthStore(store, UTILITY)):
        await (health_store.reset() if model is None else health_store.heal(directory.address(model)))
