"""What `luff diff`, `undo`, `redo`, `rewind` and `fork` do."""

import sys

from luff.caller import only_for_the_user
from luff.cli.choosing import choose_session
from luff.cli.exits import COMPLETED, FAILED
from luff.cli.output import say, table, write, write_json
from luff.cli.previews import confirmed, show, show_files
from luff.core.features.undo import Undo
from luff.core.text import counted, one_line, some_of
from luff.presentation import past as words
from luff.sessions import diff as diffs
from luff.sessions import fork as forks
from luff.sessions import rewind as rewinds
from luff.sessions import undo as undos
from luff.sessions.past import Past
from luff.store import Store


async def diff(store: Store, session: str | None, turn: str | None, stat: bool, output_format: str) -> None:
    only_for_the_user("reads diffs")
    found = diffs.diff_of(await (await _past(store, session)).read(), turn)
    if output_format == "json":
        return write_json(found)
    show_files(found.files, stat=stat)
    for note in (words.total_of(found), *found.notes, found.limits):
        say(note)
    return None


async def undo(store: Store, session: str | None, step: int | None, turn: str | None, listing: bool, yes: bool) -> int:
    only_for_the_user("undoes changes")
    past = await _past(store, session)
    if listing:
        rows = ([it.turn, str(it.step), some_of(it.files)] for it in (await past.read()).ledger.steps())
        write(sys.stdout, table([["TURN", "STEP", "FILES"], *rows]))
        return COMPLETED
    shown = await undos.undo(past, turn, step, preview=True, digest=None)
    if not _agrees(shown, f"Undo the changes to {counted(len(shown.done), 'file')}, from step {shown.step} on?", yes):
        return FAILED
    done = await undos.undo(past, shown.turn, shown.step, preview=False, digest=shown.digest)
    say(f"Undid the changes to {_tally(done)}. The model will be told.")
    return _code(done)


async def redo(store: Store, session: str | None, yes: bool) -> int:
    only_for_the_user("redoes changes")
    past = await _past(store, session)
    shown = await undos.redo(past, preview=True, digest=None)
    what = "rewind" if shown.rewinds else "undo"
    if not _agrees(shown, f"Take back the last {what}?", yes):
        return FAILED
    done = await undos.redo(past, preview=False, digest=await _digest_to_keep(past, shown, yes))
    say(f"Took back the last {what}, in {_tally(done)}.")
    return _code(done)


async def rewind(
    store: Store,
    session: str | None,
    turn: str | None,
    step: int | None,
    text: str | None,
    keep_files: bool,
    listing: bool,
    yes: bool,
) -> int:
    only_for_the_user("rewinds a session")
    past = await _past(store, session)
    if listing:
        points = reversed((await past.read()).points())
        rows = ([it.turn, str(it.step or "prompt"), one_line(it.text, 60), some_of(it.files, 3)] for it in points)
        write(sys.stdout, table([["TURN", "STEP", "WHAT", "FILES"], *rows]))
        return COMPLETED
    is_held = not yes and await past.mailbox.pause()  # The preview must still hold when the user has read it.
    try:
        shown = await rewinds.rewind(past, turn, step, text, keep_files=keep_files, preview=True, digest=None)
        if not _agrees(shown, f"Rewind to {words.place_of(shown)}?", yes):
            return FAILED
        digest = await _digest_to_keep(past, shown, yes)
        done = await rewinds.rewind(
            past, shown.turn, shown.step, text, keep_files=keep_files, preview=False, digest=digest
        )
    finally:
        if is_held and (await past.mailbox.summary()).brake.is_paused:
            await past.mailbox.resume()
    id, files = past.mailbox.id, "" if keep_files else f", and put back {_tally(done)}"
    say(f"Rewound to {words.place_of(done)}{files}. Take that back with: luff redo --session {id}")
    if text is not None and not await store.presence(id):
        say(f"The message is stored, and nothing is running this session. Continue it with: luff -p -r {id}")
    return _code(done)


async def fork(
    store: Store, session: str | None, turn: str | None, step: int | None, session_id: str | None, worktree: bool
) -> None:
    only_for_the_user("forks a session")
    id = await forks.fork(await _past(store, session), turn, step, session_id, worktree=worktree)
    write(sys.stdout, f"{id}\n")
    forked = await (await _past(store, id)).read()
    for note in forks.shortfalls_in(forked.state.events):
        say(note)
    where = f"works in {forked.tree.root}" if worktree else "shares this folder, whose files stay as they are"
    say(f"The new session {where}. Open it with: luff -r {id}")


async def _past(store: Store, session: str | None) -> Past:
    return await Past.of(await choose_session(store, session))


async def _digest_to_keep(past: Past, shown: Undo, yes: bool) -> str | None:
    """A turn that is still running outdates any preview, and whoever gives --yes has not read it."""
    return None if yes and shown.rewinds and (await past.mailbox.summary()).turn else shown.digest


def _agrees(shown: Undo, question: str, yes: bool) -> bool:
    for file in shown.files:
        show(words.heading(file), file.reason, file.remark, file.diff, "\n")
    for text in shown.left_behind:
        show(f"Left behind: {one_line(text, 200)}")
    for note in (*shown.notes, shown.limits):
        say(note)
    if shown.files and not (shown.done or shown.rewinds):
        say("Nothing was taken back.")
        return False
    if not (agrees := yes or confirmed(question)):
        say("Nothing was taken back. To do it without being asked, add --yes.")
    return agrees


def _tally(done: Undo) -> str:
    files = counted(len(done.files), "file")
    return files if done.done == done.files else f"{len(done.done)} of {files}"


def _code(done: Undo) -> int:
    return COMPLETED if done.done == done.files else FAILED
