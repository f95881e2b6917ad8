// A session as a fold of its events. Every client folds the same events, so all of them agree.

import { harmless } from "./dom.js";
import { t, translates } from "./words.js";

/** The server's label of a call, in the page's language if it has words for that tool. */
export function describe({ name, label }) {
  return { verb: translates(`tool_${name}`) ? t(`tool_${name}`) : label.verb, subject: harmless(label.subject) };
}

export class State {
  turns = []; // each with what the timeline shows of it
  turn = null; // the one that is running
  known = new Set(); // the ids of all stored messages
  waiting = new Map();
  obstacles = {}; // what each waiting message is behind, as the server says
  questions = new Map();
  running = new Map(); // calls in the foreground
  halted = false; // after a cancel or a failure
  outcome = null; // of the last turn that the conversation has
  paused = false;
  typing = new Map(); // until when each writer holds changes
  pending = new Map(); // the calls, of all agents, that have not started
  seq = 0;
  opening = false; // What is delivered now is a prompt, and not a steer.
  replying = false;
  compacting = false;
  wait = null;
  check = null;
  plan = [];
  agents = new Map(); // the subagents at work

  apply(event) {
    this.obstacles = event.obstacles ?? this.obstacles;
    this.seq = event.seq;
    this.#applyToBrake(event);
    if (event.agent && !event.type.startsWith("question.")) return this.#applyToSubagent(event);
    const { turn } = this;
    const step = turn?.steps.at(-1);
    if (/^(compaction\.started|context\.rebased|model\.failed|turn\.ended|step\.started)/.test(event.type)) {
      this.compacting = event.type === "compaction.started";
    }
    if (/^(check\.|turn\.ended|step\.started)/.test(event.type)) this.check = event.type === "check.started" ? event : null;
    switch (event.type) {
      case "turn.started":
        this.turn = { id: event.turn, start: event.time, steps: [], calls: new Map(), steers: new Map(), switches: [] };
        this.turns.push(this.turn);
        this.opening = true;
        break;
      case "input.added":
        this.opening = false;
        break;
      case "turn.ended":
        Object.assign(turn, { end: event.time, outcome: event.outcome });
        this.turn = this.wait = null;
        this.outcome = event.outcome;
        this.halted ||= event.outcome === "failed";
        break;
      case "cancel.requested":
        this.halted = true;
        break;
      case "session.resumed":
        this.halted &&= Boolean(event.from_pause);
        break;
      case "session.rewound":
        if (!this.waiting.size) this.halted = ["cancelled", "failed"].includes(event.outcome);
        this.outcome = event.outcome;
        break;
      case "message.accepted":
      case "message.edited":
        if (event.origin === "user") this.#noteMessage(event);
        break;
      case "message.delivered":
        this.#land(event, "main");
        break;
      case "message.withdrawn":
        turn?.steers.delete(event.id);
        this.waiting.delete(event.id);
        break;
      case "message.acknowledged":
        Object.assign(this.waiting.get(event.id) ?? {}, { acknowledgement: event });
        break;
      case "step.started":
        turn.steps.push({ number: event.step, model: event.model, start: event.time });
        [this.replying, this.wait] = [true, null];
        break;
      case "reply.finished":
      case "reply.discarded":
      case "model.failed":
        if (this.replying) Object.assign(step, { end: event.time, ending: event.finish ?? "failed" });
        this.replying = false;
        break;
      case "model.waiting":
        this.wait = event;
        break;
      case "model.switched":
        turn?.switches.push(event);
        break;
      case "tool.started":
        this.running.set(event.call, event);
        turn.calls.set(event.call, { ...describe(event), start: event.time });
        break;
      case "tool.held":
        turn.calls.set(`held ${event.seq}`, { ...describe(event), start: event.time, end: event.time, held: true });
        break;
      case "tool.backgrounded":
        this.running.delete(event.call);
        break;
      case "tool.finished":
        this.running.delete(event.call);
        Object.assign(turn?.calls.get(event.call) ?? {}, { end: event.time, failed: event.is_error });
        break;
      case "plan.updated":
        this.plan = event.items;
        break;
      case "question.asked":
        this.questions.set(event.id, event);
        break;
      case "question.answered":
      case "question.withdrawn":
        this.questions.delete(event.id);
    }
  }

  waitsFor({ id }) {
    const { kind, ids } = this.obstacles[id] ?? { kind: "next_step" };
    const call = kind === "calls" && this.running.get(ids[0]);
    if (call) return t("behind_calls", (describe(call).subject || call.name).slice(0, 30));
    return t(`behind_${kind === "calls" ? "next_step" : kind}`, ids?.join(", "));
  }

  /** For how many more seconds typing holds changes. */
  get typingLeft() {
    return Math.max(0, ...this.typing.values()) - Date.now() / 1000;
  }

  #applyToBrake(event) {
    switch (event.type) {
      case "user.typing":
        return event.seconds ? this.typing.set(event.writer, event.time + event.seconds) : this.typing.delete(event.writer);
      case "message.accepted":
        return event.origin === "user" && this.typing.delete(undefined);
      case "session.paused":
        return (this.paused = true);
      case "session.resumed":
      case "session.rewound":
      case "cancel.requested":
        return (this.paused &&= Boolean(event.agent));
      case "reply.finished":
        return event.calls.forEach((each) => this.pending.set(each.id, each));
      case "tool.released":
        return this.pending.set(event.call, { ...event, id: event.call });
      case "tool.started":
      case "tool.held":
      case "tool.finished":
        return this.pending.delete(event.call);
    }
  }

  #applyToSubagent(event) {
    switch (event.type) {
      case "agent.started":
        return this.agents.set(event.agent, event);
      case "agent.ended":
        return this.agents.delete(event.agent);
      case "message.forwarded":
        return this.waiting.get(event.id)?.awaited.add(event.agent);
      case "message.delivered":
        return this.#land(event, event.agent);
      case "message.missed":
        this.waiting.get(event.id)?.awaited.delete(event.agent);
        if (!this.waiting.get(event.id)?.awaited.size) this.waiting.delete(event.id);
    }
  }

  /** A message waits until all that it is for have it. The main agent is only told of a subagent's. */
  #land({ id, time, step }, agent) {
    const message = this.waiting.get(id);
    const steer = this.turn.steers.get(id);
    if (steer && !steer.end) Object.assign(steer, { end: time, step });
    if (!message) return;
    message.awaited.delete(agent);
    message.landed = true;
    if (!message.awaited.size || agent === message.to) this.waiting.delete(id);
  }

  #noteMessage(event) {
    this.halted &&= this.known.has(event.id);
    this.known.add(event.id);
    const awaited = (event.when !== "later" && this.waiting.get(event.id)?.awaited) || new Set(["main"]);
    this.waiting.set(event.id, { ...this.waiting.get(event.id), ...event, awaited });
    const steers = this.turn?.steers;
    if (event.when === "later") steers?.delete(event.id);
    else steers?.set(event.id, { start: event.time, ...steers.get(event.id), text: event.text });
  }
}
