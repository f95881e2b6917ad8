"""`luff sessions export`, `import` and `prune`."""

import contextlib
import os
import re
import sys
import time
from pathlib import Path
from typing import BinaryIO

from luff.cli.choosing import folder_name, is_running
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import say, write
from luff.core.inbox import checked_id
from luff.core.summary import Summary
from luff.core.text import counted
from luff.errors import ConflictError, StoreError, UsageError
from luff.sessions import archive, deletion, projects
from luff.settings import prompt_history
from luff.settings.home import current_folder
from luff.store import Store

_UNITS = {"s": 1, "h": 3600, "d": 86_400, "w": 7 * 86_400, "": 86_400}


async def export(store: Store, ids: tuple[str, ...], everywhere: bool) -> int:
    activity = {} if ids else await _activity(store, everywhere)
    chosen = [checked_id(id, "session") for id in ids] or sorted(activity, key=activity.__getitem__)
    try:
        for id in chosen:
            if await store.presence(id) == "running":
                say(f"Session {id} is running, and is exported as it stands now.")
            async for line in archive.exported(store, id, say):
                sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()
    except OSError as error:
        raise StoreError(f"The export is not complete: {error}") from None
    say(f"Exported {counted(len(chosen), 'session')}{_scope(everywhere or bool(ids))}.")
    return COMPLETED if chosen else FAILED


async def take_in(store: Store, file: BinaryIO) -> None:
    news = []
    try:
        async for _, is_new in archive.imported(store, file, file.name):
            news.append(is_new)
    finally:
        known = "" if all(news) else f", and {news.count(False):,} that the store had already"
        say(f"Imported {counted(sum(news), 'session')}{known}.")


async def prune(store: Store, older_than: str, everywhere: bool, dry_run: bool) -> None:
    if not (period := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([shdw]?)", older_than)):
        raise UsageError(f"{older_than!r} is not a period. Write it as 30d, 12h or 8w.")
    before, count = time.time() - float(period[1]) * _UNITS[period[2]], 0
    for id, updated in (await _activity(store, everywhere)).items():
        if updated >= before or not (summary := await store.summary(id)) or summary.updated >= before:
            continue
        try:
            await deletion.check_deletable(store, summary)
        except ConflictError as error:
            say(str(error))
            continue
        with contextlib.suppress(ConflictError):
            if not await is_running(store, summary):
                if not dry_run:
                    await deletion.delete_session(store, id)
                count += 1
                write(sys.stdout, f"{id}\n")
                continue
        say(f"Kept session {id}, which is running.")
    prompts = _prune_history(before, everywhere, dry_run)
    also = f" and {counted(prompts, 'line')} of the prompt history" if prompts else ""
    say(f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'session')}{also}{_scope(everywhere)}.")


def _prune_history(before: float, everywhere: bool, dry_run: bool) -> int:
    here, file = None if everywhere else folder_name(current_folder()), prompt_history.path()

    def is_doomed(entry: prompt_history.Entry) -> bool:
        return entry.time < before and (everywhere or entry.workspace in (here, None))

    try:
        return prompt_history.prune(file, is_doomed, dry_run=dry_run)
    except OSError as error:
        raise StoreError(f"Cannot prune the prompt history, {file}: {error.strerror}.") from None


async def _activity(store: Store, everywhere: bool) -> dict[str, float]:
    """This folder's sessions include those that work in a copy of it."""
    if everywhere:
        return await store.activity(None)
    here = current_folder()
    copies = {it.id: it.updated for it in await projects.summaries(store, here) if _is_in_copy_of(it, here)}
    return await store.activity(folder_name(here)) | copies


def _is_in_copy_of(summary: Summary, folder: Path) -> bool:
    if place := summary.worktree:
        return Path(place.project, os.path.relpath(summary.workspace, place.path)) == folder
    return Path(summary.workspace) == folder  # It may have begun in one.


def _scope(everywhere: bool) -> str:
    return "" if everywhere else " of this folder. --all takes those of every folder"
