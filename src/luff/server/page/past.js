// The dialogs that show what would be taken back, and then do exactly that.

import { call, path, query } from "./api.js";
import { inWords, someOf } from "./calls.js";
import { checkbox, Dialog, labelled } from "./dialog.js";
import { diff, headingOf } from "./diffs.js";
import { complain, fill, h, harmless, reporting } from "./dom.js";
import { t } from "./words.js";

const OPEN_FILES = 12; // Of more files than this, each diff is opened by hand.
export const PATIENCE = 150; // in seconds

export const turnsOf = (session) => call("GET", path("page", "sessions", session, "timeline"), undefined, PATIENCE);

const previewOfRewind = (session, place) => call("GET", path("page", "sessions", session, "rewind") + query(place), undefined, PATIENCE);

export function turnName(turns, id) {
  const index = turns.findIndex((turn) => turn.id === id);
  return index < 0 ? t("turnLeftBehind") : [t("turn", index + 1), turns[index].prompt.slice(0, 40)].filter(Boolean).join(" · ");
}

export const stepInWords = ({ calls, call_count, said }) =>
  calls.map(inWords).join(t("comma")) + (call_count > calls.length ? ` +${call_count - calls.length}` : "") || said;

/** It offers some choices, and shows a preview of the one that is chosen. */
class Preview {
  #select = h("select", { onchange: () => this.refresh() });
  #shown = h("div.preview");
  #choices = [];
  #asked = 0;

  constructor(session, title, label, ...more) {
    this.session = session;
    this.dialog = new Dialog("past", t(title), labelled(t(label), this.#select), this.#shown, ...more);
  }

  ask(method, route, body) {
    return call(method, `${path("sessions", this.session)}/${route}`, body, PATIENCE);
  }

  /** Each choice has a `label`, and a `preview` that gives what the server says and the buttons that go with it. */
  async offer(choices, chosen, none) {
    this.#choices = choices;
    fill(this.#select, choices.map(({ label }) => h("option", {}, harmless(label))));
    this.#select.selectedIndex = Math.max(chosen, 0);
    this.#select.parentElement.hidden = !choices.length;
    if (choices.length) await this.refresh();
    else fill(this.dialog.body, h("p", {}, t(none)));
  }

  async refresh() {
    const asked = ++this.#asked;
    this.dialog.offer();
    const answer = await reporting(() => this.#choices[this.#select.selectedIndex].preview());
    if (answer && asked === this.#asked) this.#show(...answer);
  }

  /** If it fails, the files may have changed, so they are shown again. */
  button(kind, label, act, disabled = false) {
    const actOrRefresh = async () => {
      complain("");
      await act().catch((error) => {
        this.refresh();
        throw error;
      });
    };
    return this.dialog.action(kind, t(label), actOrRefresh, { disabled });
  }

  #show({ files, notes, left_behind = [] }, buttons) {
    fill(
      this.#shown,
      shownFiles(files),
      left_behind.map((text) => h("p", {}, t("leftBehind"), h("q", {}, text.slice(0, 200)))),
      notes.map((note) => h("p.notice", {}, harmless(note))),
      h("p.note", {}, t("undoLimits")),
    );
    this.dialog.offer(buttons);
  }
}

export const shownFiles = (files) =>
  files.length ? files.map((file) => shownFile(file, files.length <= OPEN_FILES)) : h("p.note", {}, t("noFiles"));

/** It has the `action` that would be taken on it or else, in a diff, its `status`. */
function shownFile(file, isOpen) {
  const summary = h("summary", {}, file.action ? h("b", {}, t(`file_${file.action}`, harmless(file.path))) : headingOf(file));
  const body = () => [file.reason && h("p.ill", {}, file.reason), file.remark && h("p.note", {}, harmless(file.remark)), file.diff && diff(file.diff)];
  const fillOnce = () => element.children.length === 1 && element.append(...body().filter(Boolean));
  const element = h("details.file", { open: isOpen || Boolean(file.reason), ontoggle: fillOnce }, summary);
  if (element.open) fillOnce();
  return element;
}

const isAllRefused = ({ files, rewinds }) => !rewinds && files.length > 0 && files.every(({ action }) => action === "refuse");

/** It opens on the whole of `turn`, which is by default the last that changed a file; or on the first, or the last step. */
export async function showUndo(session, { turn: wanted, everything, lastStep } = {}) {
  const preview = new Preview(session, "undo", "undoFrom");
  const [steps, turns] = await Promise.all([preview.ask("GET", "undo/steps"), turnsOf(session)]);
  const choice = (label, turn, step) => ({
    label,
    turn,
    step,
    async preview() {
      const shown = await preview.ask("POST", "undo", { turn, step, preview: true });
      const act = () => preview.ask("POST", "undo", { turn, step, digest: shown.digest });
      return [shown, [preview.button("button.primary", "undo", act, isAllRefused(shown))]];
    },
  });
  const choices = [...new Set(steps.map(({ turn }) => turn))].flatMap((turn) => {
    const own = steps.filter((each) => each.turn === turn);
    const whole = choice(`${turnName(turns, turn)} · ${someOf([...new Set(own.flatMap(({ files }) => files))].sort())}`, turn, null);
    const parts = own.map(({ step, files }) => choice(`\u2003${t("step", step)} · ${someOf(files)}`, turn, step));
    return own.length > 1 ? [whole, ...parts] : [whole];
  });
  let chosen = choices.findIndex(({ turn }) => turn === (everything ? choices.at(-1).turn : wanted));
  if (lastStep) chosen = choices[1]?.step ? 1 : 0;
  await preview.offer(choices, chosen, "nothingToUndo");
}

export async function showRedo(session) {
  const preview = new Preview(session, "redo", "takeBack");
  const choice = {
    label: t("lastTakenBack"),
    async preview() {
      const shown = await preview.ask("POST", "redo", { preview: true });
      const act = () => preview.ask("POST", "redo", { digest: shown.digest });
      return [shown, [preview.button("button.primary", "redo", act, isAllRefused(shown))]];
    },
  };
  await preview.offer([choice], 0);
}

/** The places to go back to, the latest first. A step of null is the turn's prompt. */
function pointsOf(turns) {
  const ofTurn = ({ id, prompt, steps }, index) => [
    ...(prompt ? [{ turn: id, step: null, label: `${t("turn", index + 1)} · ${t("prompt")} · ${prompt.slice(0, 60)}` }] : []),
    ...steps.map((each) => ({ turn: id, step: each.step, label: `${t("turn", index + 1)} · ${t("step", each.step)} · ${stepInWords(each).slice(0, 60)}` })),
  ];
  return turns.flatMap(ofTurn).reverse();
}

function indexOf(points, { turn, step = null }) {
  return points.findIndex((point) => point.step === step && (turn === undefined || point.turn === turn));
}

/** A running turn is paused while the user chooses, so that what they are shown still holds. */
export async function showRewind(app, wanted) {
  const { view } = app;
  const message = h("textarea", { rows: 2, value: wanted.text ?? "" });
  const keeps = h("input", { type: "checkbox", onchange: () => preview.refresh() });
  const preview = new Preview(view.id, "rewind", "rewindTo", labelled(t("rewindMessage"), message), checkbox(t("keepFiles"), keeps));
  let mustResume = view.isBusy && (await preview.ask("POST", "pause")).paused;
  preview.dialog.closed.then(async () => {
    const isStillPaused = mustResume && (await reporting(() => view.ask("GET", "")))?.status === "paused";
    if (isStillPaused) await reporting(() => preview.ask("POST", "resume"));
  });
  const choice = ({ turn, step, label }) => ({
    label,
    async preview() {
      const place = { turn, step, keep_files: keeps.checked };
      const shown = await previewOfRewind(view.id, place);
      const rewind = async () => {
        const text = message.value.trim() ? message.value : null;
        await preview.ask("POST", "rewind", { ...place, text, digest: shown.digest });
        mustResume = false;
        if (!text && shown.prompt) app.composer.giveBack({ text: shown.prompt }, view.id);
      };
      return [shown, [preview.button("button.primary", "rewind", rewind)]];
    },
  });
  const points = pointsOf(await turnsOf(view.id));
  await preview.offer(points.map(choice), indexOf(points, wanted), "nothingToRewind");
}

export async function showFork(app, wanted) {
  const { view } = app;
  const points = [{ label: t("upToNow") }, ...pointsOf(await turnsOf(view.id))];
  const select = h("select", {}, points.map(({ label }) => h("option", {}, harmless(label))));
  select.selectedIndex = wanted.turn ? Math.max(indexOf(points, wanted), 0) : 0;
  const worktree = h("input", { type: "checkbox" });
  const dialog = new Dialog("past", t("fork"), h("p.note", {}, t("forkHelp")), labelled(t("forkFrom"), select), checkbox(t("inWorktree"), worktree));
  const fork = async () => {
    const { turn, step } = points[select.selectedIndex];
    const isBeforePrompt = turn && !step;
    const { prompt } = isBeforePrompt ? await previewOfRewind(view.id, { turn, keep_files: true }) : {};
    const { id } = await view.ask("POST", "/fork", { turn, step, worktree: worktree.checked }, PATIENCE);
    dialog.close();
    app.go(id);
    if (prompt) app.composer.giveBack({ text: prompt });
  };
  dialog.offer(dialog.action("button.primary", t("fork"), fork));
}
