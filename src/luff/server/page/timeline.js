// Every turn and step, with what it did and took, and where each steer landed. It leads to the transcript.
//
// A long turn is shown in groups of steps, and only an open turn or group has its rows in the page.

import { someOf } from "./calls.js";
import { $, button, fill, h, iconButton, reconcile, reporting, roving, setText } from "./dom.js";
import { stepInWords, turnsOf } from "./past.js";
import { duration, t } from "./words.js";

const GROUP = 25;
const BARS = 80;

const isNotable = ({ files, steers, held, failed }) => files.length > 0 || steers.length > 0 || held > 0 || failed;

function toneOf(steps) {
  if (steps.some(({ steers }) => steers.length)) return "steered";
  if (steps.some(({ failed }) => failed)) return "failed";
  return steps.some(({ files }) => files.length) ? "changed" : "plain";
}

function inGroups(steps, size) {
  return Array.from({ length: Math.ceil(steps.length / size) }, (_, index) => steps.slice(index * size, (index + 1) * size));
}

const secondsOf = (steps) => steps.reduce((sum, { seconds }) => sum + seconds, 0);

export class Timeline {
  #turns = [];
  #list = $("#turns");
  #settleFocus = roving(this.#list, "summary, .lead");

  constructor(app) {
    this.app = app;
    $("#only-notable").onchange = () => this.#draw();
    // Tab reaches the buttons of the row that has the focus, and no others.
    this.#list.addEventListener("focusin", ({ target }) => {
      for (const each of this.#list.querySelectorAll(".moves [tabindex='0']")) each.tabIndex = -1;
      for (const each of target.closest(".point")?.querySelectorAll(".moves button") ?? []) each.tabIndex = 0;
    });
  }

  get version() {
    return this.app.view.info.seq;
  }

  clear() {
    fill(this.#list);
  }

  async load(view) {
    const turns = await turnsOf(view.id);
    if (view !== this.app.view) return;
    this.#turns = turns.map((turn, index) => ({ ...turn, number: index + 1 })).reverse();
    this.#draw();
  }

  #draw() {
    const make = (turn) => {
      const summary = h("summary", {}, h("span.name"), h("span.prompt-text"), h("span.about"), h("span.strip", { "aria-hidden": true }));
      return h("details.turn", { open: turn === this.#turns[0], ontoggle: () => this.#draw() }, summary, h("div.steps"));
    };
    $("#no-turns").hidden = this.#turns.length > 0;
    reconcile(this.#list, this.#turns, make, (element, turn) => this.#drawTurn(element, turn));
    this.#settleFocus();
  }

  #drawTurn(element, turn) {
    const about = [t(turn.outcome ?? "running"), t(turn.steps.length === 1 ? "oneStep" : "stepCount", turn.steps.length), duration(turn.seconds)].join(" · ");
    element.dataset.status = turn.outcome ?? "running";
    setText($(".name", element), t("turn", turn.number));
    setText($(".prompt-text", element), turn.prompt);
    if ($(".about", element).textContent !== about) fill($(".strip", element), this.#bars(turn));
    setText($(".about", element), about);
    if (!element.open) return;
    const steps = $("#only-notable").checked ? turn.steps.filter(isNotable) : turn.steps;
    const groups = steps.length > GROUP * 1.5 ? inGroups(steps, GROUP) : null;
    const rest = groups?.map((each) => ({ id: `from ${each[0].seq}`, steps: each, isLast: each === groups.at(-1) })) ?? steps.map(withId);
    this.#drawRows($(".steps", element), turn, [...(turn.prompt ? [{ id: "prompt" }] : []), ...rest]);
  }

  #drawRows(list, turn, rows) {
    const make = (row) => {
      if (!row.steps) return this.#point(turn, row);
      return h("details.group", { open: row.isLast, ontoggle: () => this.#draw() }, h("summary"), h("div"));
    };
    reconcile(list, rows, make, (element, row) => {
      if (row.steps) this.#drawGroup(element, turn, row.steps);
      else if (row.step) drawStep(element, row, turn.steps[row.step - 2]);
    });
  }

  #drawGroup(element, turn, steps) {
    const files = [...new Set(steps.flatMap((step) => step.files))];
    const steers = steps.flatMap((step) => step.steers).length;
    const facts = [duration(secondsOf(steps)), steers && t("steerCount", steers), files.length && someOf(files)];
    element.dataset.tone = toneOf(steps);
    fill($("summary", element), h("b", {}, t("stepRange", steps[0].step, steps.at(-1).step)), h("span", {}, facts.filter(Boolean).join(" · ")));
    if (element.open) this.#drawRows(element.lastChild, turn, steps.map(withId));
  }

  /** A step or, with none, the turn's prompt. */
  #point(turn, { step = null, seq = turn.seq }) {
    const name = step ? t("step", step) : t("prompt");
    const parts = [h("span.number", {}, step ? String(step) : "›"), h("span.did", {}, !step && turn.prompt), h("span.took")];
    const move = (kind, isFork) => {
      const element = iconButton(kind, t(`${kind}Before`, name), () => reporting(() => this.app.rewind({ turn: turn.id, step, isFork })));
      return Object.assign(element, { tabIndex: -1 });
    };
    const row = h("div.line", {}, button("button.lead", parts, () => this.#lead(seq)), h("span.moves", {}, move("rewind", false), move("fork", true)));
    return h("div.point", {}, h("div.landings"), row, h("p.remarks"));
  }

  /** The turn along a line of time. */
  #bars(turn) {
    return inGroups(turn.steps, Math.ceil(turn.steps.length / BARS) || 1).map((steps) => {
      const onclick = (event) => {
        event.preventDefault();
        reporting(() => this.#lead(steps[0].seq));
      };
      const bar = h("span", { onclick, title: `${t("step", steps[0].step)} · ${duration(secondsOf(steps))}`, "data-tone": toneOf(steps) });
      bar.style.flexGrow = Math.max(secondsOf(steps) * 1000, 1);
      return bar;
    });
  }

  #lead(seq) {
    if (this.app.pane.coversTranscript) this.app.pane.show(null);
    return this.app.view.reveal(seq);
  }
}

const withId = (step) => ({ ...step, id: step.seq });

function drawStep(element, step, previous) {
  const landing = ({ text, seconds }) => h("p.landing", {}, h("q", {}, text), t("landed", step.step, duration(seconds)));
  const remarks = [
    step.files.length && t("changed", someOf(step.files)),
    step.held && t("heldCount", step.held),
    step.failed && t("failed"),
    previous && previous.model !== step.model && step.model,
  ];
  element.dataset.tone = toneOf([{ ...step, steers: [] }]);
  fill($(".landings", element), step.steers.map(landing));
  setText($(".did", element), stepInWords(step) || "…");
  setText($(".took", element), duration(step.seconds));
  setText($(".remarks", element), remarks.filter(Boolean).join(" · "));
}
