"""What is asked once: whether to trust a folder, which model to use, and whether to chain several providers."""

import os
from pathlib import Path

from luff.errors import ModelUnavailableError, UsageError
from luff.options import AgentOptions
from luff.providers.catalogue import Catalogue
from luff.routing import policy
from luff.settings import files, trust
from luff.settings.schema import ProviderSettings, parse
from luff.store import Store
from luff.terminal import paint
from luff.terminal.menu import Choice
from luff.terminal.printer import Printer
from luff.terminal.screen import Screen

# The names of the store's notes that these have been settled.
CHOSE_LOCAL, PROPOSED_CHAIN = "chose-local", "proposed-chain"

_APIS = [
    Choice("openai-chat", "OpenAI Chat", "Ollama, llama.cpp, vLLM, LM Studio and most others"),
    Choice("openai-responses", "OpenAI Responses"),
    Choice("anthropic", "Anthropic Messages"),
    Choice("gemini", "Gemini"),
]


async def ask_trust(screen: Screen, printer: Printer, folder: Path) -> None:
    for file, content in files.untrusted(folder).items():
        if trust.was_declined(file, content):
            continue
        what = "MCP servers" if file.name == files.MCP_FILE else "settings"
        where = Path(os.path.relpath(file, folder)).as_posix()
        printer.warn(f"This project has {what} of its own in {where}. They can let commands run unasked:")
        lines = content.decode("utf-8-sig", "replace").splitlines()
        printer.emit([paint.line(None, ("  │ ", "dim"), line) for line in lines], "notice")
        choices = [
            Choice("no", "Ignore them", "but for their deny rules"),
            Choice("yes", "Trust them", "until the file changes"),
        ]
        trust.decide(file, content, trusted=await screen.decide(f"Trust this project's {what}?", choices) == "yes")


async def ask_download(screen: Screen, printer: Printer, question: str) -> bool:
    agreed = await screen.decide(question, [Choice("yes", "Download it"), Choice("no", "No")]) == "yes"
    if agreed:
        printer.say("Downloading. You can type your task meanwhile.")
    return agreed


async def choose_models(screen: Screen, printer: Printer, options: AgentOptions, store: Store) -> bool:
    """If nothing says which model to use, or that several may be. Returns whether the settings were changed."""
    settings = options.settings
    catalogue = Catalogue(settings.providers, os.environ)
    if (
        options.model
        or policy.default_choice(settings, os.environ) != "auto"
        or settings.routing.strong
        or settings.routing.fast
    ):
        return False
    offers = catalogue.offers()
    if len(offers) > 1 and not await store.shared(PROPOSED_CHAIN):
        return await _propose_chain(screen, printer, catalogue, store)
    if offers or await store.shared(CHOSE_LOCAL):
        return False
    printer.emit(
        paint.block(
            "",
            paint.text(
                "Luff needs a model, and no provider's key is set. Choose how to get one. /setup adds more later."
            ),
            screen.columns,
        )
    )
    if not await add_provider(screen, printer, store):
        raise ModelUnavailableError("No model was chosen. Run luff again, or set a provider's key.")
    return True


async def add_provider(screen: Screen, printer: Printer, store: Store) -> bool:
    """Returns False if the user backs out."""
    ways = [
        Choice("key", "Paste a key", "Gemini, Anthropic, OpenAI and others"),
        Choice("url", "Name a server's URL", "Ollama, llama.cpp, vLLM or a gateway"),
        Choice("local", "Download the local model", "no account; slow, and weak at code"),
    ]
    while way := await screen.pick("Model", ways):
        if way == "local":
            await store.change_shared(CHOSE_LOCAL, lambda _: "yes")
            return True
        try:
            if values := await (_key if way == "key" else _server)(screen):
                printer.say(f"Saved in {files.save(values)}, which only you can read.")
                return True
        except UsageError as error:
            printer.error(str(error))
    return False


async def _key(screen: Screen) -> dict[str, object]:
    choices = [Choice(name, name, f"or set {variable}") for name, variable in Catalogue({}, {}).key_variables().items()]
    if not (provider := await screen.pick("Whose key?", choices)) or not (
        key := await screen.ask(f"Key for {provider}", secret=True)
    ):
        return {}
    catalogue = Catalogue({provider: ProviderSettings(api_key=key)}, os.environ)
    catalogue.target(catalogue.tier(provider, "strong")[0])
    return {f"providers.{provider}.apiKey": key}


async def _server(screen: Screen) -> dict[str, object]:
    if not (
        (url := await screen.ask("Base URL, such as http://127.0.0.1:11434/v1"))
        and Catalogue({"server": ProviderSettings("openai-chat", url)}, os.environ).target("server:any")
        and (api := await screen.pick("Which API does it speak?", _APIS))
        and (model := await screen.ask("The model's name on that server"))
        and (key := await screen.ask("Its key, or nothing", secret=True)) is not None
    ):
        return {}
    name = next(
        name
        for number in range(1, 1000)
        if (name := f"server{number if number > 1 else ''}") not in files.load_own().providers
    )
    provider = {"api": api, "baseUrl": url} | ({"apiKey": key} if key else {})
    Catalogue(parse({"providers": {name: provider}}, "That").providers, os.environ).target(f"{name}:{model}")
    return {f"providers.{name}": provider, "model.name": f"{name}:{model}"}


async def _propose_chain(screen: Screen, printer: Printer, catalogue: Catalogue, store: Store) -> bool:
    strong = catalogue.offers()
    providers = [model.partition(":")[0] for model in strong]
    fast = [model for provider in providers for model in catalogue.tier(provider, "fast")]
    about = f"You have keys for {', '.join(providers)}. When a model fails, Luff can go on with the next of these:\n"
    printer.emit(paint.block("", paint.text(about, (" → ".join([*strong, *fast]), "cyan")), screen.columns))
    choices = [
        Choice("yes", "Use this chain", "your code may then go to each of them"),
        Choice("no", f"Keep to {providers[0]}"),
    ]
    agreed = await screen.decide("Chain your providers?", choices) == "yes"
    if agreed:
        printer.say(f"Saved under routing in {files.save({'routing.strong': strong, 'routing.fast': fast})}.")
    await store.change_shared(PROPOSED_CHAIN, lambda _: "yes")
    return agreed
