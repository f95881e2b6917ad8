"""`luff undo`."""

import sys
from pathlib import Path

from luff.caller import only_for_the_user
from luff.cli.choosing import choose_session
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import confirm, say, table, write
from luff.core.features.undo import CAVEAT
from luff.core.text import counted
from luff.display import harmless
from luff.sessions.undo import Undoing
from luff.store import Store
from luff.tools.workspace import Workspace


async def run(store: Store, session: str | None, step: int | None, turn: str | None, listing: bool, yes: bool) -> int:
    only_for_the_user("undoes changes")
    mailbox = await choose_session(store, session)
    root = Path((await mailbox.summary()).workspace)
    undoing = await Undoing.of(mailbox, Workspace(root, root, store.folder(mailbox.id)))
    if listing:
        rows = ([each.turn, str(each.step), ", ".join(each.files)] for each in undoing.steps())
        write(sys.stdout, table([["TURN", "STEP", "FILES"], *rows]))
        return COMPLETED
    undo = undoing.preview(turn, step)
    for file in undo.files:
        write(sys.stdout, harmless(f"{file.action.capitalize()} {file.path}\n{file.diff or file.reason}\n\n"))
    say(CAVEAT)
    if not (count := sum(file.action != "refuse" for file in undo.files)):
        say("Nothing was undone.")
        return FAILED
    if not (yes or confirm(f"Undo the changes to {counted(count, 'file')}, from step {undo.step} on?")):
        say("Nothing was undone. To do it without being asked, add --yes.")
        return FAILED
    await (await Undoing.of(mailbox, undoing.workspace)).apply(undo.turn, undo.step, undo.digest)
    say(f"Undid the changes to {count} of {counted(len(undo.files), 'file')}. The model will be told.")
    return COMPLETED if count == len(undo.files) else FAILED
