// Events as the transcript. Each touches only the element that it is about.
//
// A long session is shown from some step on, so an event may be about something that is not there.

import { call, path } from "./api.js";
import { CallLine, inWords } from "./calls.js";
import { $, block, button, copyButton, h, harmless, icon, setText, trusted } from "./dom.js";
import { effectInWords } from "./effects.js";
import { goalInWords, modelAnswer, notesFor } from "./notes.js";
import { showRedo, showUndo } from "./past.js";
import { Reply } from "./reply.js";
import { t } from "./words.js";

export class Transcript {
  lastAnswer = "";
  #isOpening = false; // What is delivered now is a prompt, and not a steer.
  #reply = null;
  #redo = null;
  #proposal = null;
  #rewinds = [];
  #messages = new Map(); // what is known of each before it is delivered
  #questions = new Map();
  #steers = new Map();
  #calls = new Map();
  #setAside = new Map(); // the events of the calls that were held or moved to the background
  #subagents = new Map();
  #relayed = new Set(); // messages that a subagent has, and the main agent is only told of

  /** A subagent's has the `agent` whose events it shows. */
  constructor(session, element, agent) {
    Object.assign(this, { session, element, agent });
    element.replaceChildren();
  }

  show(event) {
    if (event.agent === this.agent) this.#show(event);
    else this.#showSubagent(event);
    for (let it = this.element.lastElementChild; it && !it.dataset.seq; it = it.previousElementSibling) it.dataset.seq = event.seq;
  }

  /** The first thing that is shown from that event on. */
  elementAt(seq) {
    return [...this.element.children].find((each) => Number(each.dataset.seq) >= seq) ?? this.element.lastElementChild;
  }

  #show(event) {
    const [family] = event.type.split(".");
    if (family === "message") this.#showMessageEvent(event);
    else if (family === "tool") this.#showCallEvent(event);
    else if (family === "question") this.#showQuestion(event);
    else this.#showOther(event);
    for (const [kind, text] of notesFor(event)) this.#note(kind, text);
  }

  #showOther(event) {
    switch (event.type) {
      case "turn.started":
      case "input.added":
        this.#isOpening = event.type === "turn.started";
        break;
      case "thinking.delta":
        return this.#openReply().think(event.text);
      case "text.delta":
        return this.#openReply().say(event.text);
      case "reply.finished":
        this.#openReply().finish(event);
        this.#reply = null;
        this.lastAnswer = event.text || this.lastAnswer;
        break;
      case "reply.discarded":
        this.#reply?.discard();
        this.#reply = null;
        break;
      case "cancel.requested":
        return this.#markStopped();
      case "job.stop_requested":
        return this.#markStopped(event.call);
      case "plan.updated":
        return this.#showPlanChange(event);
      case "plan.presented":
        return this.#showPlan(event, t("plan"));
      case "plan.approved":
        return this.#showApproval(event);
      case "goal.set":
        return event.goal && this.#note("p.note", `${t("goal")}: ${goalInWords(event.goal)}`);
      case "check.finished":
        return event.kind === "until" && event.decision !== "deny" && this.#showCheck(event);
      case "files.restored":
        return this.#showRestoration(event);
      case "files.changed":
        return event.trespass && this.#showTrespass(event.trespass);
      case "session.rewound":
        return this.#showRewind(event);
      case "session.forked":
        return this.#redo?.remove();
    }
  }

  #showMessageEvent(event) {
    const steer = this.#steers.get(event.id);
    const known = this.#messages.get(event.id);
    switch (event.type) {
      case "message.accepted":
      case "message.edited":
        return this.#messages.set(event.id, { ...known, ...event });
      case "message.delivered":
        return this.#relayed.has(event.id) || this.#showMessage({ ...known, ...event });
      case "message.seen":
        return steer && setText($(".receipt", steer), t("seen"));
      case "message.acknowledged": {
        const acknowledgement = event.model ? event.text : t("understood");
        if (steer) return setText($(".acknowledgement", steer), acknowledgement);
        return this.#messages.set(event.id, { ...known, acknowledgement });
      }
      case "message.answered":
        return steer && setText($(".did", steer), effectInWords(event.effect, this.#setAside));
    }
  }

  #showMessage({ id, origin, text, step, pin, acknowledgement, attached = [], images = [] }) {
    if (["job", "goal"].includes(origin)) return;
    const pictures = images.map(({ media_type, data }) => h("img", { src: `data:${media_type};base64,${data}`, alt: t("attached") }));
    const names = attached.map((name) => h("span.chip", {}, icon("file"), name));
    const material = pictures.length + names.length > 0 && h("div.chips", {}, pictures, names);
    const body = [h("p.text", {}, text), material, pin && h("p.note", {}, t("pinned"))];
    if (origin !== "user") {
      this.element.append(h("article.report", {}, h("header", {}, t(`from_${origin}`)), body));
    } else if (this.#isOpening) {
      this.element.append(h("article.prompt", {}, body));
    } else {
      const head = h("header", {}, t("steerAt", step), h("span.receipt", {}, t("delivered")));
      this.#steers.set(id, h("article.steer", {}, head, body, h("p.acknowledgement", {}, acknowledgement), h("p.did")));
      this.element.append(this.#steers.get(id));
    }
  }

  #showCallEvent(event) {
    let line = this.#calls.get(event.call);
    if (event.type === "tool.progress") return line?.showProgress(event.text);
    if (["tool.suspended", "tool.continued"].includes(event.type)) return line?.showSuspension(event.type === "tool.suspended");
    if (["tool.released", "tool.wrote"].includes(event.type)) return;
    if (event.label.has_own_events && event.type === "tool.finished" && !event.is_error && !line) return;
    if (["tool.held", "tool.backgrounded"].includes(event.type)) this.#setAside.set(event.call, event);
    line ??= this.#newCall(event);
    line.show(event);
    if (line.isOver) this.#calls.delete(event.call); // A held call that is released later gets a line of its own.
  }

  #newCall(event) {
    const line = new CallLine(this.session, event);
    this.#calls.set(event.call, line);
    this.element.append(line.element);
    return line;
  }

  /** By default all of its calls, and those of its subagents. */
  #markStopped(only) {
    for (const [id, line] of this.#calls) line.isStopped ||= only === undefined || id === only;
    if (only === undefined) for (const { transcript } of this.#subagents.values()) transcript.#markStopped();
  }

  /** An open question is shown above the composer. It comes into the transcript with its answer. */
  #showQuestion(event) {
    if (event.type === "question.asked") return this.#questions.set(event.id, event);
    const question = this.#questions.get(event.id);
    const isAnswered = event.type === "question.answered";
    if (question?.kind === "agent") {
      const asked = question.server ? h("p.text", {}, harmless(question.text)) : trusted(h("div.markdown"), question.html);
      const answer = isAnswered && (event.answer === question.default && !question.server ? t("leftToAgent") : t("answered", event.answer));
      this.element.append(h("article.asked", {}, asked, answer && h("p.note", {}, answer)));
    }
    if (!isAnswered || !question) return;
    if (question.kind === "model") this.#note("p.note", t("answered", modelAnswer(event.answer, question)));
    if (question.kind !== "approval") return;
    if (event.answer === "always") this.#note("p.note", t("allowedAlways", harmless(question.scope ?? "")));
    if (event.answer === "deny" && event.reason) this.#note("p.note", t("deniedBecause", event.reason));
  }

  /** Its work goes inside the call that started it. */
  #showSubagent(event) {
    if (event.trespass) return this.#showTrespass(event.trespass);
    const { line, halt, transcript } = this.#subagents.get(event.agent) ?? this.#newSubagent(event);
    if (event.type === "tool.started") line.showProgress(inWords(event));
    if (event.type === "message.forwarded" && this.#messages.get(event.id)?.to === event.agent) this.#relayed.add(event.id);
    if (event.type === "message.missed") this.#relayed.delete(event.id);
    if (event.type === "model.switched") for (const [kind, text] of notesFor(event)) this.#note(kind, `${event.agent}: ${text}`);
    else transcript.show(event);
    if (event.origin === "user" && ["message.seen", "message.missed"].includes(event.type)) {
      const fate = t(event.type === "message.seen" ? "seen" : "notSeen");
      halt.before(h("p.reached", {}, h("q", {}, event.text.slice(0, 120)), h("span.receipt", {}, fate)));
    }
    if (event.type !== "agent.ended") return;
    line.isStopped = event.outcome === "cancelled";
    line.showProgress("");
    if (event.error) transcript.#note("p.failure", event.error);
    halt.remove();
  }

  #newSubagent(event) {
    const { agent } = event;
    const standIn = { type: "tool.started", call: agent, name: "delegate", label: { subject: "" }, time: event.time };
    const line = (event.type === "agent.started" && this.#calls.get(event.call)) || this.#newCall(standIn);
    const halt = button("button.small.halt", t("stopAgent", agent), () => call("POST", path("sessions", this.session, "cancel"), { agent }));
    const transcript = new Transcript(this.session, line.becomeSubagent(event), agent);
    line.element.append(halt);
    this.#subagents.set(agent, { line, halt, transcript });
    return this.#subagents.get(agent);
  }

  #showPlan({ text, html }, heading) {
    const element = h("article.proposal", {}, h("header", {}, heading), trusted(h("div.markdown"), html), copyButton(() => text));
    this.#proposal = { text, element };
    this.element.append(element);
  }

  /** The plan that counts is the one that the model got, with the user's edits. */
  #showApproval(event) {
    const proposal = this.#proposal;
    if (proposal?.text.trim() === event.text.trim()) return this.#note("p.note", t("planApproved"));
    proposal?.element.replaceChildren(h("details", {}, h("summary", {}, t("planBeforeEdits")), $(".markdown", proposal.element)));
    this.#showPlan(event, t("planAsApproved"));
  }

  /** Beside the steer that caused it. The list itself is above the composer. */
  #showPlanChange({ message, change, changes }) {
    const lines = changes.map(({ what, item }) => h("li", {}, `${t(`task_${what}`)}: ${item.text}`));
    this.#steers.get(message)?.append(h("div.effect", {}, h("b", {}, t(change ?? "tasks")), h("ul", {}, lines)));
  }

  #showCheck({ decision, reason }) {
    const summary = h("summary", {}, h("b", {}, t(decision === "allow" ? "passes" : "failsStill")));
    const details = h("details", {}, summary, h("div.body", {}, reason && block(reason)));
    this.element.append(h("div.call", { "data-status": decision === "allow" ? "done" : "error" }, details));
  }

  #showRestoration({ paths, redoes, is_of_rewind }) {
    const text = t(redoes ? "redone" : "undone", harmless(paths));
    if (!is_of_rewind) this.#noteTakenBack(text, !redoes);
    else if (paths) this.#note("p.note", text);
  }

  #showTrespass({ paths, rules, can_be_undone }) {
    const undo = can_be_undone && button("button.small", t("undo"), () => showUndo(this.session, { lastStep: true }));
    this.element.append(h("p.failure", {}, t("trespass", harmless(paths), harmless(rules)), undo));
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
    const leavesWork = event.leaves_work !== false;
    if (event.redoes) this.#noteTakenBack(t("rewindTakenBack"), leavesWork);
    else if (leavesWork) this.#noteTakenBack(event.step ? t("rewoundToStep", event.step) : t("rewoundToPrompt"), true);
  }

  /** Only the latest undo or rewind has the button that takes it back. */
  #noteTakenBack(text, canBeRedone) {
    this.#redo?.remove();
    this.#redo = canBeRedone ? button("button.small", t("redo"), () => showRedo(this.session)) : null;
    this.element.append(h("p.notice", {}, text, this.#redo));
  }

  #note(kind, text) {
    this.element.append(h(kind, {}, text));
  }

  #openReply() {
    if (!this.#reply) {
      this.#reply = new Reply();
      this.element.append(this.#reply.element);
    }
    return this.#reply;
  }
}
