"""`luff models`: the chains that settings give, and what the store knows of each model's health."""

import os
import sys
import time

from luff.caller import only_for_the_user
from luff.cli.choosing import choose_session
from luff.cli.output import say, table, write, write_json
from luff.core.chain import Chain
from luff.display import clock, duration
from luff.providers.catalogue import Catalogue
from luff.routing import policy
from luff.routing.directory import Directory
from luff.routing.health import ModelHealth
from luff.selection.overview import model_health, reset_health
from luff.settings import files
from luff.settings.home import current_folder
from luff.store import Store


class Folder:
    """The models of the current folder's settings. Nothing is opened or asked."""

    def __init__(self) -> None:
        self.settings = files.load(current_folder(), say)
        self.catalogue = Catalogue(self.settings.providers, os.environ)
        self.directory = Directory(self.catalogue, {})

    def chain(self, model: str | None) -> Chain:
        name = policy.default_choice(self.settings, os.environ) if model is None else model
        chain = policy.chain_for(name, self.settings.routing, self.catalogue)
        for each in chain.models:
            self.catalogue.check(each)
        return chain


async def show(store: Store, model: str | None, output_format: str) -> None:
    folder = Folder()
    rows = await model_health(store, folder.chain(model), folder.settings, folder.catalogue, folder.directory)
    if output_format == "json":
        write_json(rows)
        return
    lines = [
        [
            row.chain,
            row.model,
            f"{row.window:,}" if row.window else "-",
            f"{row.max_attempts}, last resort" if row.last_resort else str(row.max_attempts),
            _health(row),
        ]
        for row in rows
    ]
    write(sys.stdout, table([["CHAIN", "MODEL", "WINDOW", "ATTEMPTS", "HEALTH"], *lines]))


async def reset(store: Store, model: str | None) -> None:
    folder = Folder()
    if model is not None:
        folder.catalogue.check(model)
    await reset_health(store, folder.directory, model)
    say(f"{model or 'Every model'} will be tried again.")


async def use(store: Store, model: str, session: str | None) -> None:
    only_for_the_user("changes the model")
    mailbox = await choose_session(store, session)
    await mailbox.set_chain(Folder().chain(model))
    say(f"Session {mailbox.id} uses {model} from its next request on.")


def _health(row: ModelHealth) -> str:
    if row.until:
        return f"{row.kind} until {clock(row.until)} (in {duration(row.until - time.time())})"
    return f"{row.kind}: one attempt a turn" if row.kind else row.reason or "healthy"
