"""What can be known of a model without asking it."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from luff.errors import ModelUnavailableError, UsageError
from luff.providers.catalogue import Catalogue, is_local
from luff.providers.target import DEFAULT_WINDOW, Target
from luff.providers.traits import Traits
from luff.routing.health import Address


class Facts(Struct, frozen=True):
    address: Address
    window: int = DEFAULT_WINDOW
    problem: str | None = None  # why it cannot be asked at all
    billing: str | None = None  # the provider's page for buying more
    paid: str | None = None  # the name of the same model on a paid credential
    is_certain: bool = True  # of its window
    traits: Traits = field(default_factory=Traits)

    @property
    def working_window(self) -> int:
        """What a history is kept within, so that it is summarised before its price rises."""
        return min(self.window, self.traits.price_rises_at or self.window)

    @classmethod
    def of_embedded(cls, name: str, window: int | None = None, problem: str | None = None) -> "Facts":
        address = Address(name.partition(":")[0], "-", name)
        return cls(address, window or DEFAULT_WINDOW, problem, is_certain=window is not None)


class Directory:
    """`known` has the models that the catalogue cannot describe: local ones, and objects given by the caller.

    `measured` gives an open model's target, whose window may have come from its server.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        known: Mapping[str, Facts],
        measured: Callable[[str], Target | None] = lambda name: None,
    ) -> None:
        self._catalogue, self._known, self._measured = catalogue, known, measured

    def facts(self, name: str) -> Facts:
        if name in self._known or is_local(name):
            return self._known.get(name) or Facts.of_embedded(name)
        try:
            target = self._catalogue.target(name)
        except (ModelUnavailableError, UsageError) as error:
            return Facts.of_embedded(name, problem=str(error).removeprefix(f"{name} ").rstrip("."))
        address = Address(target.endpoint, target.credential, target.model)
        sized = self._measured(name) or target
        traits = replace(target.traits, price_rises_at=sized.traits.price_rises_at)
        paid = self._catalogue.paid_name(name)
        return Facts(address, sized.window, None, target.billing, paid, not sized.guesses_window, traits)

    def address(self, name: str) -> Address:
        return self.facts(name).address

    def elsewhere(self, models: list[str]) -> list[str]:
        """A model of each provider that has a key, and has none among `models`."""
        providers = {name.partition(":")[0] for name in models}
        offers = [*self._catalogue.offers(), *self._catalogue.declared_offers()]
        return [name for name in offers if name.partition(":")[0] not in providers]
