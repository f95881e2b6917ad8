// One open session: it follows the events, and keeps the parts of the page level with them.

import { call, follow, path } from "./api.js";
import { $, announce, complain, h, reconcile, setText } from "./dom.js";
import { renderModel } from "./models.js";
import { renderQuestion } from "./question.js";
import { leaveQueue, renderQueue } from "./queue.js";
import { describe, State } from "./state.js";
import { renderTimeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { duration, t } from "./words.js";

// These change what the server says of the session as a whole.
const SUMMARISED = /^(turn|session|question|context|goal|budget|check)\.|^model\.(routed|switched)|^reply\.finished|^message\.accepted|^tool\.(suspended|finished)/;

export class View {
  state = new State();
  summary = null;
  #closing = new AbortController();
  #connected = true;
  #following = false;
  #frame = null;
  #refreshing = null;
  #plan = null;

  /** `id` is null for a session that has no message yet. */
  constructor(id, { composer, outbox, onSummary, onGone }) {
    Object.assign(this, { id, composer, outbox, onSummary, onGone });
    this.transcript = new Transcript(id, this.state, $("#transcript"));
    this.render();
  }

  async follow() {
    if (this.#following) return;
    this.#following = true;
    const onConnected = (connected) => {
      this.#connected = connected;
      this.render();
    };
    try {
      await follow(this.id, this.#closing.signal, (events) => this.#take(events), onConnected);
    } catch (error) {
      if (error.status === 409) location.reload(); // It is another session now, under the same id.
      if (error.status !== 404) return;
      this.onGone();
    }
  }

  close() {
    leaveQueue(this.composer);
    this.#closing.abort();
    cancelAnimationFrame(this.#frame);
  }

  /** Ask the server for the session's summary: soon, and once however often this is called. */
  refresh() {
    this.#refreshing ??= setTimeout(async () => {
      this.#refreshing = null;
      const summary = this.#following && (await call("GET", path("sessions", this.id)).catch(() => null));
      if (!summary || summary.seq < this.summary?.seq || this.#closing.signal.aborted) return;
      const changed = summary.status !== this.summary?.status || summary.title !== this.summary?.title;
      this.summary = summary;
      this.render();
      if (changed) this.onSummary();
    }, 100);
  }

  /** The answer is shown only here, and is not stored. */
  async askAside(text) {
    const answer = h("p.text", {}, t("working"));
    const element = h("article.report", {}, h("header", {}, t("sideQuestion")), h("p.text", {}, h("q", {}, text)), answer);
    $("#transcript").append(element);
    try {
      setText(answer, (await call("POST", path("sessions", this.id, "side-questions"), { text }, 300)).text);
    } catch (error) {
      element.remove();
      this.composer.giveBack(text, this.id);
      complain(error.message);
    }
  }

  render() {
    if (this.#closing.signal.aborted) return;
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      this.#draw();
    });
  }

  #take(events) {
    for (const event of events) {
      this.transcript.show(event);
      this.state.apply(event);
      if (SUMMARISED.test(event.type)) this.refresh();
      if (event.seq > this.summary?.seq) this.#announce(event);
    }
    this.render();
  }

  #announce(event) {
    if (event.type === "question.asked") announce(`${t("waitingForYou")}: ${event.text.split("\n")[0]}`);
    if (event.type === "message.seen") announce(`${t("seen")}: ${event.text.slice(0, 80)}`);
    if (event.type === "turn.ended") announce(event.error ?? (event.answer.slice(0, 1000) || t("turnCompleted")));
  }

  #draw() {
    const { id, state, summary, composer } = this;
    const title = summary?.title || t("newSession");
    setText($("#title"), title);
    document.title = `${state.questions.size ? "● " : ""}${summary?.title ? `${title} · ` : ""}Luff`;
    $("#welcome").hidden = Boolean(id);
    $("#tools").hidden = !summary;
    if (summary) renderModel(summary);
    composer.render(Boolean(state.turn), id ? summary?.approval_mode === "plan" : undefined, state.paused);
    composer.renderRecipients(state.agents);
    composer.unattended.render(summary);
    renderQueue(id, state, this.outbox.pending(id, state.known), composer);
    renderQuestion(id, state, composer);
    this.#drawActivity();
    this.#drawWaitingCalls();
    this.#drawPlan();
    if (!$("#timeline").hidden) renderTimeline($("#timeline"), state);
  }

  #drawActivity() {
    const { state } = this;
    const element = $("#activity");
    const isOrphan = state.turn && this.summary?.status === "interrupted";
    const canResume = isOrphan || (state.halted && !state.turn && state.outcome !== "completed");
    const left = state.wait ? state.wait.until - Date.now() / 1000 : 0;
    let text = "";
    if (!this.#connected) text = t("offline");
    else if (state.paused) text = t("pausedHelp");
    else if (isOrphan) text = t("noRunner");
    else if (this.#isHeldByTyping) text = t("typingHolds", Math.ceil(state.typingLeft));
    else if (left > 0) text = t("retryIn", duration(Math.ceil(left)), state.wait.reason);
    else if (state.compacting) text = t("compacting");
    else if (state.check) text = state.check.kind === "until" ? t("checking", state.check.text) : t("hooks", state.check.kind);
    else if (state.turn) text = t(state.questions.size ? "waitingForYou" : state.replying ? "writing" : "working");
    element.classList.toggle("busy", Boolean(state.turn) && this.#connected && !isOrphan && !state.questions.size && !state.paused);
    const canSuspend = Boolean(state.turn && !state.paused && this.summary?.outrunning.length);
    if (element.dataset.shown === (element.dataset.shown = `${text} ${canResume} ${canSuspend}`)) return;
    const button = (route, label) => {
      const onclick = () => call("POST", path("sessions", this.id, route)).catch((error) => complain(error.message));
      return h("button", { onclick }, t(label));
    };
    const parts = [text, canResume && button("resume", "resume"), canSuspend && button("hurry", "suspendRunning")];
    element.replaceChildren(...parts.filter(Boolean));
  }

  get #isHeldByTyping() {
    return Boolean(this.state.turn) && !this.state.questions.size && this.state.typingLeft > 0;
  }

  #drawWaitingCalls() {
    const waiting = this.state.paused || this.#isHeldByTyping ? [...this.state.pending.values()] : [];
    const row = (each) => {
      const { verb, subject } = describe(each);
      return h("li", {}, h("b", {}, verb), h("code", {}, subject), h("span", {}, t("waits")));
    };
    reconcile($("#waiting-calls"), waiting, row, () => {});
  }

  #drawPlan() {
    $("#plan").hidden = !this.state.plan.length || [...this.state.questions.values()].some(({ kind }) => kind === "plan");
    if (this.#plan === (this.#plan = this.state.plan)) return;
    const row = (item) => {
      const element = h("li", {}, item.text);
      element.dataset.status = item.status;
      return element;
    };
    $("#plan ol").replaceChildren(...this.#plan.map(row));
  }
}
