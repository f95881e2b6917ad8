// Events as the transcript. Each touches only the element that it is about.

import { call, path } from "./api.js";
import { $, complain, diff, h, harmless, setText, trusted } from "./dom.js";
import { effectInWords } from "./effects.js";
import { named, showRedo, showUndo } from "./past.js";
import { Reply } from "./reply.js";
import { describe } from "./state.js";
import { described } from "./unattended.js";
import { duration, t } from "./words.js";

export const acknowledgement = (event) => (event.model ? event.text : t("understood"));

export class Transcript {
  #reply = null;
  #redo = null;
  #rewinds = [];
  #steers = new Map();
  #calls = new Map();
  #setAside = new Map(); // the events of the calls that were held or moved to the background
  #subagents = new Map();
  #relayed = new Set(); // messages that a subagent has, and the main agent is only told of

  /** A subagent's has the `agent` whose events it shows. */
  constructor(session, state, element, agent) {
    Object.assign(this, { session, state, element, agent });
    element.replaceChildren();
  }

  /** The state must not have applied `event` yet. */
  show(event) {
    this.#show(event);
    for (let it = this.element.lastElementChild; it && !it.dataset.seq; it = it.previousElementSibling) it.dataset.seq = event.seq;
  }

  #show(event) {
    if (event.agent !== this.agent) return this.#showSubagent(event);
    const steer = this.#steers.get(event.id);
    switch (event.type) {
      case "message.delivered":
        return this.#relayed.has(event.id) || this.#showMessage(event);
      case "message.missed":
        return this.#note("p.notice", t("missed", event.text.slice(0, 80)));
      case "message.seen":
        return steer && setText($(".receipt", steer), t("seen"));
      case "message.acknowledged":
        return steer?.append(h("p.acknowledgement", {}, acknowledgement(event)));
      case "message.answered":
        return steer && setText($(".did", steer), effectInWords(event.effect, this.#setAside));
      case "standing.forbidden":
        return this.#note("p.notice", t("forbidden", harmless(event.rule)));
      case "standing.lifted":
        return this.#note("p.note", t("lifted", event.text));
      case "tool.suspended":
      case "tool.continued":
        return this.#showSuspension(event);
      case "thinking.delta":
        return this.#openReply().think(event.text);
      case "text.delta":
        return this.#openReply().say(event.text);
      case "reply.finished":
        this.#openReply().finish(event);
        return (this.#reply = null);
      case "reply.discarded":
        this.#reply?.discard();
        return (this.#reply = null);
      case "plan.updated":
        return this.#showPlanChange(event);
      case "plan.presented":
        return this.element.append(h("article.proposal", {}, h("header", {}, t("plan")), trusted(h("div.markdown"), event.html)));
      case "plan.approved":
        return this.#note("p.note", t("planApproved"));
      case "goal.set":
        return event.goal && this.#note("p.note", `${t("goal")}: ${described(event.goal)}`);
      case "goal.reported":
        return event.status === "met" && this.#note("p.note", t("goalMet", event.text));
      case "check.finished":
        return event.kind === "until" && event.decision !== "deny" && this.#showCheck(event);
      case "files.restored":
        if (event.is_of_rewind) return event.paths && this.#note("p.note", t(event.redoes ? "redone" : "undone", harmless(event.paths)));
        return this.#noteWith("p.notice", t(event.redoes ? "redone" : "undone", harmless(event.paths)), !event.redoes && "redo");
      case "files.changed":
        return event.trespass && this.#showTrespass(event.trespass);
      case "session.rewound":
        return this.#showRewind(event);
      case "session.forked":
        this.#redo?.remove();
        return this.#note("p.notice", t("forked", event.source));
      case "tool.started":
      case "tool.held":
      case "tool.backgrounded":
      case "tool.finished":
        return this.#showCall(event);
      case "tool.progress":
        return this.#calls.has(event.call) && setText($(".progress", this.#calls.get(event.call).element), event.text);
      case "question.answered":
        return ["model", "agent"].includes(this.state.questions.get(event.id).kind) && this.#note("p.note", t("answered", event.answer));
      case "question.asked":
        return event.kind === "agent" && this.#note("p.text", event.text);
      case "model.routed":
        return event.opinions || event.picked ? this.#note("p.note", t("routed", event.model, event.source, event.reason)) : null;
      case "model.switched":
        return event.picked || this.#note("p.notice", t("switched", event.model, event.previous, event.reason));
      case "notice":
      case "context.rebased":
        return this.#note("p.notice", event.text ?? event.reason);
      case "turn.ended":
        if (event.outcome === "cancelled") this.#note("p.note", t("turnCancelled"));
        if (event.outcome === "failed") this.#note("p.failure", event.error);
    }
  }

  /** Its work goes inside the call that started it. */
  #showSubagent(event) {
    if (event.type === "agent.started") {
      const shown = this.#calls.get(event.call);
      const stop = () => call("POST", path("sessions", this.session, "cancel"), { agent: event.agent }).catch((error) => complain(error.message));
      const [work, button] = [h("div.work"), h("button.halt", { onclick: stop }, t("stop"))];
      shown.element.classList.add("subagent");
      setText($("summary b", shown.element), event.agent);
      $(".body", shown.element).replaceWith(h("div.inside", {}, h("p.text.task", {}, event.task), work));
      shown.element.append(button);
      return this.#subagents.set(event.agent, { shown, button, transcript: new Transcript(this.session, this.state, work, event.agent) });
    }
    if (event.trespass) return this.#showTrespass(event.trespass);
    const { shown, button, transcript } = this.#subagents.get(event.agent) ?? {};
    if (!shown) return;
    const progress = $(":scope > .progress", shown.element);
    if (event.type === "tool.started") setText(progress, Object.values(describe(event)).join(" "));
    if (event.type === "message.forwarded" && this.state.waiting.get(event.id)?.to === event.agent) this.#relayed.add(event.id);
    if (event.type === "message.missed") this.#relayed.delete(event.id);
    if (event.type === "model.switched" && !event.picked) this.#note("p.notice", `${event.agent}: ${t("switched", event.model, event.previous, event.reason)}`);
    else transcript.show(event);
    if (event.origin === "user" && ["message.seen", "message.missed"].includes(event.type)) {
      const fate = t(event.type === "message.seen" ? "seen" : "notSeen");
      button.before(h("p.reached", {}, h("q", {}, event.text.slice(0, 120)), h("span.receipt", {}, fate)));
    }
    if (event.type !== "agent.ended") return;
    if (event.error) transcript.#note("p.failure", event.error);
    button.remove();
    this.#subagents.delete(event.agent);
  }

  #note(kind, text) {
    this.element.append(h(kind, {}, text));
  }

  /** Only the latest undo or rewind has the button that takes it back. */
  #noteWith(kind, text, action) {
    const open = () => (action === "redo" ? showRedo(this.session) : showUndo(this.session, this.state.turns));
    const button = action && h("button", { onclick: () => open().catch((error) => complain(error.message)) }, t(action));
    if (action !== "undo") {
      this.#redo?.remove();
      this.#redo = button || null;
    }
    this.element.append(h(kind, {}, text, button));
  }

  #showTrespass({ paths, rules, can_be_undone }) {
    this.#noteWith("p.failure", t("trespass", harmless(paths), harmless(rules)), can_be_undone && "undo");
  }

  /** What the conversation no longer has stays in sight, greyed out. */
  #showRewind(event) {
    this.#rewinds.push(event);
    const gaps = [];
    let end = event.seq;
    for (const { seq, to } of this.#rewinds.toReversed()) {
      if (seq > end) continue;
      gaps.push([to, seq]);
      end = to;
    }
    for (const element of this.element.children) {
      const seq = Number(element.dataset.seq);
      element.classList.toggle("left-behind", gaps.some(([to, at]) => to < seq && seq < at));
    }
    if (event.redoes) this.#noteWith("p.notice", t("rewindTakenBack"), event.leaves_work !== false && "redo");
    else if (event.leaves_work !== false) this.#noteWith("p.notice", event.step ? t("rewoundToStep", event.step) : t("rewoundToPrompt"), "redo");
  }

  #openReply() {
    if (!this.#reply) this.element.append((this.#reply = new Reply()).element);
    return this.#reply;
  }

  #showMessage(event) {
    if (["job", "goal"].includes(event.origin)) return;
    const message = this.state.waiting.get(event.id) ?? {};
    const images = (message.images ?? []).map(({ media_type, data }) =>
      h("img", { src: `data:${media_type};base64,${data}`, alt: t("attached") }),
    );
    const body = [h("p.text", {}, event.text), ...images, message.pin && h("p.note", {}, t("pinned"))];
    if (event.origin !== "user") {
      this.element.append(h("article.report", {}, h("header", {}, t("from", event.origin)), body));
    } else if (this.state.opening && !this.agent) {
      this.element.append(h("article.prompt", {}, body));
    } else {
      const head = h("header", {}, t("steerAt", event.step), h("span.receipt", {}, t("delivered")));
      const said = message.acknowledgement && h("p.acknowledgement", {}, acknowledgement(message.acknowledgement));
      this.#steers.set(event.id, h("article.steer", {}, head, body, said, h("p.did")));
      this.element.append(this.#steers.get(event.id));
    }
  }

  #showCheck({ decision, reason }) {
    const summary = h("summary", {}, h("b", {}, t(decision === "allow" ? "passes" : "failsStill")));
    const element = h("div.call", {}, h("details", {}, summary, h("div.body", {}, h("pre", { tabIndex: 0 }, harmless(reason ?? "")))));
    element.dataset.status = decision === "allow" ? "done" : "error";
    this.element.append(element);
  }

  /** Beside the steer that caused it. The list itself is above the composer. */
  #showPlanChange({ message, change, changes }) {
    const lines = changes.map(({ what, item }) => h("li", {}, `${t(`task_${what}`)}: ${item.text}`));
    this.#steers.get(message)?.append(h("div.effect", {}, h("b", {}, t(change ?? "tasks")), h("ul", {}, lines)));
  }

  #showCall(event) {
    if (event.label.has_own_events && event.type === "tool.finished" && !event.is_error && !this.#calls.has(event.call)) return;
    const shown = this.#calls.get(event.call) ?? this.#newCall(event);
    const { element } = shown;
    if (["tool.held", "tool.backgrounded"].includes(event.type)) this.#setAside.set(event.call, event);
    shown.isCommand ||= event.is_command;
    const outcome = event.denial != null ? "denied" : event.is_error ? "error" : "done";
    const status = { "tool.started": "running", "tool.held": "held", "tool.backgrounded": "background" }[event.type] ?? outcome;
    const took = event.time - shown.start;
    element.dataset.status = status;
    setText($(".status", element), status === "done" && took >= 1 ? duration(took) : t(status));
    if (event.steered && !shown.isCommand && !element.matches(".subagent")) setText($(".status", element), t("cannotSuspend"));
    if (status === "background") this.#markSuspension(shown);
    $(":scope > .stop", element)?.remove();
    if (status === "background" && element.matches(".subagent")) return;
    if (status === "background") {
      const stop = () => call("DELETE", path("sessions", this.session, "jobs", event.call)).catch((error) => complain(error.message));
      element.append(h("button.stop", { onclick: stop }, t("stopJob")));
    } else if (status !== "running") {
      this.#calls.delete(event.call); // A held call that is released later gets a line of its own.
      setText($(":scope > .progress", element), "");
      shown.result = event;
      if (event.changed && !event.diff) element.append(h("p.changed", {}, t("changed", harmless(named(event.changed)))));
      $("details", element).open ||= Boolean(event.diff) && event.diff.split("\n").length < 40;
      this.#fill(shown);
    }
  }

  #showSuspension(event) {
    const shown = this.#calls.get(event.call);
    if (!shown) return;
    shown.isSuspended = event.type === "tool.suspended";
    shown.element.dataset.status = this.#setAside.get(event.call)?.type === "tool.backgrounded" ? "background" : "running";
    setText($(".status", shown.element), t(shown.element.dataset.status));
    this.#markSuspension(shown);
  }

  #markSuspension({ element, isSuspended }) {
    $(".status", element).title = isSuspended ? t("daemonGoesOn") : "";
    if (!isSuspended) return;
    element.dataset.status = "held";
    setText($(".status", element), t("suspended"));
  }

  #newCall(event) {
    const { verb, subject } = describe(event);
    const summary = h("summary", {}, h("b", {}, verb), h("code", {}, subject), h("span.status"));
    const details = h("details", { ontoggle: () => this.#fill(shown) }, summary, h("div.body"));
    const shown = { element: h("div.call", {}, details, h("pre.progress")), start: event.time, result: event };
    this.#calls.set(event.call, shown);
    this.element.append(shown.element);
    return shown;
  }

  /** Only an open call has its output in the page, so a long session stays light. */
  async #fill({ element, result }) {
    if (!$("details", element).open || element.matches(".subagent")) return;
    const text = (content) => h("pre", { tabIndex: 0 }, harmless(content));
    if (result.type === "tool.held") {
      const preview = await call("GET", path("sessions", this.session, "held", result.call)).catch(() => null);
      if (preview) return $(".body", element).replaceChildren(preview.kind === "diff" ? diff(preview.text) : text(preview.text));
    }
    const given = text(String(result.arguments.command ?? JSON.stringify(result.arguments, null, 2)));
    const parts = result.diff ? [diff(result.diff)] : [given, ...(result.result ? [text(result.result)] : [])];
    $(".body", element).replaceChildren(...parts);
  }
}
