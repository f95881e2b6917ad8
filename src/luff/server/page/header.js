// The session's title, and the menu of what can be done with it.

import { Dialog, labelled } from "./dialog.js";
import { $, editorKeys, h, reporting, setText } from "./dom.js";
import { showUndo } from "./past.js";
import { showRules } from "./rules.js";
import { showHelp } from "./slash.js";
import { showUsage } from "./usage.js";
import { t } from "./words.js";
import { showWorktree } from "./worktree.js";

const ACTIONS = {
  undo: (app) => showUndo(app.view.id),
  rewind: (app) => app.rewind({}),
  fork: (app) => app.rewind({ isFork: true }),
  worktree: (app) => showWorktree(app.view),
  standing: (app) => showRules(app.view),
  compact: (app) => app.view.ask("POST", "/compact"),
  usage: (app) => showUsage(app.view),
  rename: (app) => rename(app.view),
  help: showHelp,
  delete: confirmDeletion,
};

export function setUpHeader(app) {
  for (const [name, act] of Object.entries(ACTIONS)) {
    const onclick = () => {
      $("#actions").hidePopover();
      reporting(() => act(app));
    };
    $("#actions").append(h(name === "delete" ? "button.delete" : "button", { onclick }, t(name)));
  }
  $("#branch").onclick = () => reporting(() => showWorktree(app.view));
  $("#actions").onkeydown = (event) => {
    const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
    next?.focus();
  };
  $("#actions").ontoggle = ({ newState }) => newState === "open" && $("#actions button").focus();
}

export function renderHeader({ view }) {
  setText($("#title"), view.info?.title || t("newSession"));
  $("#tools").hidden = !view.info;
  const branch = view.info?.worktree?.branch ?? "";
  $("#branch").hidden = !branch;
  $("#branch").ariaLabel = `${t("worktree")} ${branch}`;
  setText($("#branch span"), branch);
}

function rename(view) {
  const input = h("input", { value: view.info.title, onkeydown: editorKeys(() => save.click()) });
  const dialog = new Dialog("rename", t("rename"), labelled(t("title"), input));
  const save = dialog.action("button.primary", t("save"), () => view.ask("POST", "/title", { title: input.value }));
  dialog.offer(save);
  input.select();
}

function confirmDeletion(app) {
  const { view } = app;
  const dialog = new Dialog("deletion", t("delete"), h("p", {}, t("confirmDelete")));
  const remove = async () => {
    view.isBeingDeleted = true;
    await view.ask("DELETE", "").catch((error) => {
      view.isBeingDeleted = false;
      throw error;
    });
    dialog.close();
    if (view === app.view) app.leaveGone();
  };
  dialog.offer(dialog.action("button", t("back"), () => {}), dialog.action("button.danger", t("delete"), remove));
}
