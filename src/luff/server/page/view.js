// One open session. It has the events that the transcript shows, and where the session stands, as the server tells it.

import { call, path, query } from "./api.js";
import { $, announce, complain, h, setText, trusted } from "./dom.js";
import { Transcript } from "./transcript.js";
import { t } from "./words.js";

const EARLIER_STEPS = 100;

export class View {
  /** `for_page/live.py` says what these are. */
  live = { info: null, waiting: [], questions: [], tasks: [], unstarted: [], jobs: [] };
  first = 1; // the seq of the earliest event that it has
  seq = 0;
  #events = [];
  #isWatching = false;
  #isClosed = false;
  #loading = Promise.resolve();

  /** `id` is null for a session that has no message yet. */
  constructor(id, app) {
    Object.assign(this, { id, app });
    this.transcript = new Transcript(id, $("#transcript"));
    app.connection.watch(null);
  }

  get info() {
    return this.live.info;
  }

  get isBusy() {
    return Boolean(this.info?.turn);
  }

  /** The last event that the user can have seen anything of. */
  get shownSeq() {
    return this.info ? Math.max(this.seq, this.info.seq) : null;
  }

  /** The session's own settings, with the changes that are on their way to it. */
  get settings() {
    const { info, chosen_effort } = this.live;
    const stored = info && { approval_mode: info.approval_mode, effort: chosen_effort, budget: info.budget, sandbox: info.sandbox };
    const coming = ["create", "change"].flatMap((kind) => this.pending(kind));
    return Object.assign({}, stored, ...coming.map(({ settings }) => settings));
  }

  pending(kind) {
    return this.app.outbox.pending(kind, this.id, this.info?.seq ?? 0);
  }

  /** It begins once the session has been made. */
  watch() {
    if (!this.id || this.#isWatching || this.app.outbox.pending("create", this.id).length) return;
    this.#isWatching = true;
    this.app.connection.watch(this.id, (news) => this.#take(news));
  }

  close() {
    this.#isClosed = true;
  }

  /** A command of the session. */
  ask(method, route, body, seconds) {
    return call(method, `${path("sessions", this.id)}${route}`, body, seconds);
  }

  showEarlier() {
    return this.#load(() => ({ steps: EARLIER_STEPS }));
  }

  async reveal(seq) {
    await this.#load(() => seq < this.first && { steps: 1, reaching: seq });
    const element = !this.#isClosed && this.transcript.elementAt(seq);
    if (element) this.app.scroller.reveal(element);
  }

  /** The answer is shown only here, and is not stored. */
  async askAside(text) {
    const answer = h("div.markdown", {}, t("working"));
    const element = h("article.report", {}, h("header", {}, t("sideQuestion")), h("p.text", {}, h("q", {}, text)), answer);
    $("#transcript").append(element);
    this.app.scroller.toEnd();
    try {
      const said = await this.ask("POST", "/side-questions", { text }, 300);
      setText(answer, said.text);
      call("POST", "markdown", { text: said.text }).then(({ html }) => trusted(answer, html), () => {});
    } catch (error) {
      element.remove();
      throw error;
    }
  }

  #load(wanted) {
    const load = async () => {
      const extent = wanted();
      if (!extent || this.first <= 1) return;
      const route = path("page", "sessions", this.id, "earlier") + query({ before: this.first, ...extent });
      const { first, events } = await call("GET", route, undefined, 150);
      if (this.#isClosed) return;
      this.app.scroller.holdPlace(() => this.#showFrom(first, [...events, ...this.#events]));
      this.app.render();
    };
    this.#loading = this.#loading.then(load, load);
    return this.#loading;
  }

  #showFrom(first, events) {
    [this.first, this.#events] = [first, events];
    this.transcript = new Transcript(this.id, $("#transcript"));
    for (const event of events) this.transcript.show(event);
  }

  #take({ gone, problem, first, seq, events, live }) {
    if (problem !== undefined) return complain(t("cannotShow", problem));
    if (gone) return this.app.leaveGone();
    if (first) this.#showFrom(first, events);
    for (const event of first ? [] : events.filter((each) => each.seq > this.seq)) {
      this.#events.push(event);
      this.transcript.show(event);
      announceEvent(event);
    }
    this.seq = seq;
    Object.assign(this.live, live);
    this.app.render();
  }
}

function announceEvent(event) {
  if (event.type === "question.asked") announce(`${t("waitingForYou")}: ${event.text.split("\n")[0]}`);
  if (event.type === "message.seen") announce(`${t("seen")}: ${event.text.slice(0, 80)}`);
  if (event.type === "turn.ended") announce(event.error ?? (event.answer.slice(0, 1000) || t("turnCompleted")));
}
