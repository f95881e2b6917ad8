// A call in the transcript: one line, which opens to show what it was given and what came of it.

import { call, download, path } from "./api.js";
import { diff } from "./diffs.js";
import { $, block, button, fill, h, harmless, setText } from "./dom.js";
import { duration, t, translates } from "./words.js";

const OPEN_DIFF_LINES = 40;
const OUTPUT_MS = 1000;
const STATUSES = { "tool.started": "running", "tool.held": "held", "tool.backgrounded": "background" };

/** The server's label of a call, in the page's language if it has words for that tool. */
export function describe({ name, label }) {
  const verb = translates(`tool_${name}`) ? t(`tool_${name}`) : label.verb;
  return { verb, subject: name === "run_held" ? "" : harmless(label.subject) };
}

export const inWords = (named) => Object.values(describe(named)).join(" ").trim();

export const someOf = (files) => harmless(files.slice(0, 4).join(", ")) + (files.length > 4 ? ` +${files.length - 4}` : "");

export class CallLine {
  isStopped = false; // by the user
  #isCommand = false;
  #isSuspended = false;
  #isSubagent = false;
  #timer = null;
  #status = h("span.status");
  #body = h("div.body");
  #progress = h("pre.progress");

  constructor(session, event) {
    const { verb, subject } = describe(event);
    Object.assign(this, { session, event, start: event.time });
    const summary = h("summary", {}, h("b", {}, verb), h("code", {}, subject), this.#status);
    this.details = h("details", { ontoggle: () => this.#fill() }, summary, this.#body);
    this.element = h("div.call", {}, this.details, this.#progress);
  }

  get isOver() {
    return ["tool.held", "tool.finished"].includes(this.event.type);
  }

  show(event) {
    this.event = event;
    this.#isCommand ||= Boolean(event.is_command);
    this.#drawStatus();
    if (!this.isOver) return;
    this.showProgress("");
    if (event.changed && !event.diff) this.element.append(h("p.changed", {}, t("changed", someOf(event.changed))));
    this.details.open ||= Boolean(event.diff) && event.diff.split("\n").length < OPEN_DIFF_LINES;
    this.#fill();
  }

  showProgress(text) {
    setText(this.#progress, harmless(text));
  }

  showSuspension(isSuspended) {
    this.#isSuspended = isSuspended;
    this.#drawStatus();
  }

  /** Returns the element for that subagent's own transcript. */
  becomeSubagent({ agent, task }) {
    const work = h("div.work");
    this.#isSubagent = true;
    this.element.classList.add("subagent");
    setText($("b", this.element), agent);
    fill(this.#body, h("div.inside", {}, h("p.text.task", {}, task), work));
    return work;
  }

  #drawStatus() {
    const { event } = this;
    const status = this.#statusNow;
    const took = event.time - this.start;
    let text = t(status);
    if (status === "done" && took >= 1) text = duration(took);
    if (status === "error" && event.exit_code) text = t("exitCode", event.exit_code);
    if (status === "background" && event.steered && !this.#isCommand && !this.#isSubagent) text = t("cannotSuspend");
    this.element.dataset.status = status;
    this.#status.title = status === "suspended" ? t("daemonGoesOn") : "";
    setText(this.#status, text);
  }

  get #statusNow() {
    const { type, denial, is_error, exit_code } = this.event;
    if (this.#isSuspended && !this.isOver) return "suspended";
    if (STATUSES[type]) return STATUSES[type];
    if (denial != null) return "denied";
    if (this.isStopped && exit_code == null && (is_error || this.#isSubagent)) return "cancelled";
    return is_error ? "error" : "done";
  }

  /** Only an open call has its output in the page, so a long session stays light. */
  async #fill() {
    const { event } = this;
    clearTimeout(this.#timer);
    if (!this.details.open || this.#isSubagent) return;
    if (event.diff) return fill(this.#body, diff(event.diff));
    if (event.type === "tool.held") {
      const preview = await call("GET", path("sessions", this.session, "held", event.call)).catch(() => null);
      if (preview?.kind === "diff") return fill(this.#body, diff(preview.text));
    }
    const output = this.isOver ? event.type === "tool.finished" && event.result && block(event.result) : h("pre.output", { tabIndex: 0 });
    const whole = event.is_cut && button("button.small", t("downloadOutput"), () => download(`${this.#outputRoute}?whole=true`, "output.txt"));
    fill(this.#body, event.name !== "run_held" && given(event.arguments), output, whole);
    if (!this.isOver) this.#followOutput(output);
  }

  get #outputRoute() {
    return path("page", "sessions", this.session, "outputs", this.event.call);
  }

  async #followOutput(element) {
    const output = await call("GET", this.#outputRoute).catch(() => null);
    if (!element.isConnected || !this.details.open) return;
    const text = output ? (output.is_all ? "" : "…\n") + harmless(output.text) : this.#progress.textContent;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 20;
    if (text.startsWith(element.textContent)) element.append(text.slice(element.textContent.length)); // A selection stays.
    else element.textContent = text;
    if (isAtEnd) element.scrollTop = element.scrollHeight;
    this.#timer = setTimeout(() => this.#followOutput(element), OUTPUT_MS);
  }
}

/** A command as it is, and any other call's arguments one by one, with no escapes. */
function given(values) {
  if (typeof values.command === "string") return block(values.command);
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const lines = Object.entries(values).map(([name, value]) => `${name}:${shown(value).includes("\n") ? "\n" : " "}${shown(value)}`);
  return lines.length > 0 && block(lines.join("\n"));
}
