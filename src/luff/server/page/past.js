// The dialogs that show what has changed, or what would be taken back, and then do exactly that.

import { call, path } from "./api.js";
import { $, complain, diff, h, harmless, setText } from "./dom.js";
import { t } from "./words.js";

const OPEN_FILES = 12; // Of more files than this, each diff is opened by hand.
const PATIENCE = 150; // in seconds

/** The one dialog. It offers some choices, and shows a preview of the one that is chosen. */
class Dialog {
  element = $("#past");
  #select = $("select", this.element);
  #asked = 0;

  constructor(session, title, label) {
    this.session = session;
    setText($("h2", this.element), t(title));
    setText($("label span", this.element), t(label));
    setText($(".error", this.element), "");
    for (const part of [".files", ".notes", ".actions .more"]) $(part, this.element).replaceChildren();
    $(".rewinding", this.element).hidden = title !== "rewind";
    $(".close", this.element).onclick = () => this.element.close();
    this.element.onclose = null;
  }

  ask(method, route, body) {
    return call(method, `${path("sessions", this.session)}/${route}`, body, PATIENCE);
  }

  /** Each choice has a `label`, and a `preview` that gives what the server says and the buttons that go with it. */
  async offer(choices, none) {
    this.choices = choices;
    this.#select.replaceChildren(...choices.map(({ label }) => h("option", {}, harmless(label))));
    this.#select.parentElement.hidden = !choices.length;
    this.#select.onchange = () => this.refresh();
    if (choices.length) await this.refresh();
    else $(".files", this.element).replaceChildren(t(none));
    this.element.showModal();
  }

  async refresh() {
    const asked = ++this.#asked;
    for (const button of this.element.querySelectorAll(".more button")) button.disabled = true;
    try {
      const [shown, buttons] = await this.choices[this.#select.selectedIndex].preview();
      if (asked === this.#asked) this.#show(shown, buttons);
    } catch (error) {
      setText($(".error", this.element), error.message);
    }
  }

  button(kind, label, act, disabled = false) {
    const onclick = async ({ target }) => {
      target.disabled = true;
      try {
        await act();
        this.element.close();
      } catch (error) {
        setText($(".error", this.element), error.message);
        this.refresh();
      }
    };
    return h(kind, { type: "button", onclick, disabled }, t(label));
  }

  #show({ files, notes, left_behind = [] }, buttons) {
    $(".files", this.element).replaceChildren(...(files.length ? files.map((file) => shownFile(file, files.length <= OPEN_FILES)) : [t("noFiles")]));
    $(".notes", this.element).replaceChildren(
      ...left_behind.map((text) => h("p", {}, t("leftBehind"), h("q", {}, text.slice(0, 200)))),
      ...notes.map((note) => h("p.notice", {}, harmless(note))),
      h("p.why", {}, t("undoLimits")),
    );
    $(".actions .more", this.element).replaceChildren(...buttons);
  }
}

function shownFile(file, open) {
  const size = file.status && file.diff ? ` +${file.added} -${file.removed}` : "";
  const summary = h("summary", {}, h("b", {}, t(`file_${file.action ?? file.status}`, harmless(file.path))), size);
  const body = () => [file.reason && h("p.ill", {}, file.reason), file.remark && h("p.why", {}, harmless(file.remark)), file.diff && diff(file.diff)];
  const fill = () => element.replaceChildren(summary, ...body().filter(Boolean));
  const element = h("details", { open: open || Boolean(file.reason), ontoggle: () => element.children.length === 1 && fill() }, summary);
  if (element.open) fill();
  return element;
}

const turnName = (turns, turn) => t("turn", turns.findIndex(({ id }) => id === turn) + 1);
export const named = (files) => files.slice(0, 4).join(", ") + (files.length > 4 ? ` +${files.length - 4}` : "");
const isAllRefused = ({ files, rewinds }) => !rewinds && files.length > 0 && files.every(({ action }) => action === "refuse");

export async function showDiff(session, turns) {
  const dialog = new Dialog(session, "changes", "changesOf");
  const changing = new Set((await dialog.ask("GET", "undo/steps")).map(({ turn }) => turn));
  const choice = (label, query) => ({ label, preview: async () => [await dialog.ask("GET", `diff${query}`), []] });
  const ofTurns = [...changing].map((turn) => choice(turnName(turns, turn), `?turn=${path(turn)}`));
  await dialog.offer([choice(t("wholeSession"), ""), ...ofTurns]);
}

function redoChoice(dialog) {
  const preview = async () => {
    const shown = await dialog.ask("POST", "redo", { preview: true });
    return [shown, [dialog.button("button.primary", "redo", () => dialog.ask("POST", "redo", { digest: shown.digest }), isAllRefused(shown))]];
  };
  return { label: t("lastTakenBack"), preview };
}

export async function showUndo(session, turns) {
  const dialog = new Dialog(session, "undo", "undoFrom");
  const steps = await dialog.ask("GET", "undo/steps");
  const choice = (label, turn, step) => ({
    label: `${turnName(turns, turn)} · ${label}`,
    async preview() {
      const shown = await dialog.ask("POST", "undo", { turn, step, preview: true });
      const act = () => dialog.ask("POST", "undo", { turn, step, digest: shown.digest });
      return [shown, [dialog.button("button.primary", "undo", act, isAllRefused(shown))]];
    },
  });
  const choices = steps.flatMap(({ turn, step, files }, index) => {
    const endsSeveral = steps[index - 1]?.turn === turn && steps[index + 1]?.turn !== turn;
    return [choice(`${t("step", step)} · ${named(files)}`, turn, step), ...(endsSeveral ? [choice(t("wholeTurn"), turn, null)] : [])];
  });
  await dialog.offer(choices, "nothingToUndo");
}

export async function showRedo(session) {
  const dialog = new Dialog(session, "redo", "takeBack");
  await dialog.offer([redoChoice(dialog)]);
}

/** A running turn is paused while the user chooses, so that what they are shown still holds. */
export async function showRewind(session, state, { onPrompt, onFork }) {
  const dialog = new Dialog(session, "rewind", "rewindTo");
  const [keeps, worktree, message] = ["[name=keep]", "[name=worktree]", "textarea"].map((it) => $(it, dialog.element));
  keeps.checked = worktree.checked = false;
  keeps.onchange = () => dialog.refresh();
  const points = (await dialog.ask("GET", "points")).filter(({ text, step }) => text || !step);
  let mustResume = Boolean(state.turn) && (await dialog.ask("POST", "pause")).paused;
  dialog.element.onclose = () => mustResume && state.paused && dialog.ask("POST", "resume").catch((error) => complain(error.message));
  const choice = ({ turn, step, text, files }) => ({
    label: [turnName(state.turns, turn), step ? t("step", step) : t("prompt"), text.slice(0, 60), named(files)].filter(Boolean).join(" · "),
    async preview() {
      const place = { turn, step, keep_files: keeps.checked };
      const shown = await dialog.ask("POST", "rewind", { ...place, preview: true });
      const rewind = async () => {
        const text = message.value.trim() ? message.value : null;
        await dialog.ask("POST", "rewind", { ...place, text, digest: shown.digest });
        [mustResume, message.value] = [false, ""];
        if (!text && shown.prompt) onPrompt(shown.prompt);
      };
      const fork = async () => {
        const { id } = await dialog.ask("POST", "fork", { turn, step, worktree: worktree.checked });
        onFork(id, message.value || shown.prompt);
        message.value = "";
      };
      return [shown, [dialog.button("button", "fork", fork), dialog.button("button.primary", "rewind", rewind)]];
    },
  });
  await dialog.offer(points.map(choice), "nothingToRewind");
}
