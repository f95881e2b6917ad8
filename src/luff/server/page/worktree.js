// The dialog that moves a session into a worktree, or shows what that has changed, to bring it back or discard it.

import { someOf } from "./calls.js";
import { checkbox, Dialog } from "./dialog.js";
import { button, complain, fill, h, harmless } from "./dom.js";
import { PATIENCE, shownFiles } from "./past.js";
import { t } from "./words.js";

export async function showWorktree(view) {
  const dialog = new Dialog("worktree", t("worktree"));
  if (view.info.worktree) return showChanges(view, dialog);
  fill(dialog.body, h("p", {}, t("worktreeHelp")));
  dialog.offer(dialog.action("button.primary", t("enterWorktree"), () => view.ask("POST", "/worktree", undefined, PATIENCE)));
}

async function showChanges(view, dialog) {
  const { branch, project, files, conflicts, left_out, notes, unsaved, commits, digest } = await view.ask("GET", "/worktree", undefined, PATIENCE);
  const drops = h("input", { type: "checkbox" });
  fill(
    dialog.body,
    h("p", {}, t("wouldBringBack", branch, project)),
    conflicts.map(({ path, reason }) => h("p.failure", {}, t("conflictIn", harmless(path), reason))),
    h("div.preview", {}, shownFiles(files)),
    left_out.length > 0 && [h("p.notice", {}, t("leftOut", someOf(left_out))), checkbox(t("dropLeftOut"), drops)],
    notes.map((note) => h("p.notice", {}, harmless(note))),
    view.isBusy && h("p.note", {}, t("stillAtWork")),
  );

  /** If it fails, the files may have changed, so they are shown again. */
  const finish = (route, body) => async () => {
    complain("");
    try {
      const done = await view.ask("POST", route, { ...body?.(), digest }, PATIENCE);
      if (done.notes.length) new Dialog("outcome", t("worktree"), done.notes.map((note) => h("p", {}, harmless(note))));
    } catch (error) {
      await showChanges(view, dialog);
      throw error;
    }
  };
  const options = { disabled: view.isBusy };
  const discard = (label) => dialog.action("button.danger", t(label), finish("/worktree/discard"), options);
  const bringing = () => ({ mark_conflicts: conflicts.length > 0, drop_left_out: drops.checked });
  const bringBack = dialog.action("button.primary", t(conflicts.length ? "bringBackMarked" : "bringBack"), finish("/worktree/bring-back", bringing), options);
  const askFirst = () => {
    const keep = button("button", t("keepWorktree"), offer);
    dialog.offer(discard("discardWork"), keep);
    keep.focus();
  };
  const offer = () => dialog.offer(unsaved || commits ? button("button", t("discard"), askFirst, options) : discard("discard"), bringBack);
  offer();
}
