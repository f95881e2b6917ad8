// The page's parts, and going from one session to another. Every change leads to `render`, which draws them all.

import { path } from "./api.js";
import { Attention } from "./attention.js";
import { Composer } from "./composer.js";
import { Connection } from "./connection.js";
import { $, complain, reporting, setText } from "./dom.js";
import { drafts } from "./drafts.js";
import { renderHeader, setUpHeader } from "./header.js";
import { Outbox } from "./outbox.js";
import { Pane } from "./pane.js";
import { showFork, showRewind } from "./past.js";
import { renderProgress } from "./progress.js";
import { renderQuestion, setUpQuestions } from "./question.js";
import { Queue } from "./queue.js";
import { Review } from "./review.js";
import { Scroller } from "./scroller.js";
import { Sidebar } from "./sidebar.js";
import { SlashCommands } from "./slash.js";
import { files, newId } from "./storage.js";
import { Timeline } from "./timeline.js";
import { TypingHold } from "./typing.js";
import { View } from "./view.js";
import { t } from "./words.js";

export const fragment = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

const addressOf = (id) => (id ? `#session=${path(id)}` : location.pathname);

export class App {
  view = null;
  #isDue = false;

  /** `setup` is what the server offers: its modes, its agents and the like. */
  constructor(setup) {
    this.setup = setup;
    this.connection = new Connection({
      onConnected: (isConnected) => this.#onConnected(isConnected),
      onList: (needing) => this.#onList(needing),
      onAlert: (alert) => this.attention.notify(alert),
    });
    this.outbox = new Outbox({ onChange: () => this.#onOutbox(), onRefused: (entry, why) => this.#onRefused(entry, why) });
    this.attention = new Attention(this);
    this.scroller = new Scroller();
    this.slash = new SlashCommands(this);
    this.composer = new Composer(this);
    this.queue = new Queue(this);
    this.review = new Review(this);
    this.pane = new Pane(this, { changes: this.review, timeline: new Timeline(this) });
    this.sidebar = new Sidebar(this);
    this.typing = new TypingHold(this);
    setUpHeader(this);
    setUpQuestions();
    setText($("#welcome code"), setup.workspace);
    $("#skip").onclick = () => this.composer.focus();
    $("#earlier").onclick = () => reporting(() => this.view.showEarlier());
    $("#problem button").onclick = () => {
      complain("");
      this.composer.change({ problem: "" });
      this.composer.focus();
    };
    addEventListener("hashchange", () => this.#open());
    setInterval(() => this.view.isBusy && !document.hidden && this.render(), 1000); // for the countdowns
    $("#app").hidden = false;
    this.#open();
    this.outbox.flush();
    files.sweep().catch(() => {});
  }

  go(id, { replacing = false } = {}) {
    history[replacing ? "replaceState" : "pushState"](null, "", addressOf(id));
    this.#open();
  }

  /** The open session has been deleted. Its address is replaced, so that Back does not lead to it again and again. */
  leaveGone() {
    const { id, isBeingDeleted } = this.view;
    const { text, files: attached } = drafts.take(id);
    drafts.giveBack(null, { text, files: attached });
    this.go(null, { replacing: true });
    this.sidebar.refresh();
    if (!isBeingDeleted) complain(t("gone"));
  }

  /** The settings go first, so that nothing runs without them. */
  send({ settings = {}, problem, ...message }) {
    const session = this.view.id ?? newId();
    const { effort, ...others } = settings;
    if (!this.view.id) this.outbox.add("create", session, { settings: effort === "default" ? others : settings });
    else if (Object.keys(settings).length) this.outbox.add("change", session, { settings });
    this.outbox.add("message", session, message);
    if (!this.view.id) this.go(session);
    this.scroller.toEnd();
  }

  /** It names the turn, so that however late it arrives, it stops no other. */
  stop() {
    const { id, info, live } = this.view;
    if (info?.turn || live.paused) this.outbox.add("stop", id, { turn: info.turn });
  }

  rewind(wanted) {
    return wanted.isFork ? showFork(this, wanted) : showRewind(this, wanted);
  }

  showChanges(ofLastTurn) {
    this.review.choose("", { isLast: ofLastTurn });
    this.pane.show("changes");
  }

  /** Once, however often it is asked for. It waits for no frame, since a hidden tab has none, and still has a title. */
  render() {
    if (this.#isDue) return;
    this.#isDue = true;
    queueMicrotask(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  #draw() {
    $("#welcome").hidden = Boolean(this.view.id);
    $("#earlier").hidden = this.view.first <= 1;
    renderHeader(this);
    renderProgress(this);
    renderQuestion(this);
    this.queue.render();
    this.composer.render();
    this.attention.render();
    this.pane.render();
  }

  #open() {
    if (fragment("code")) return;
    if (this.view) {
      this.queue.leave();
      this.pane.clear();
      this.view.close();
    }
    for (const part of ["#question", "#jobs"]) $(part).replaceChildren();
    complain("");
    this.view = new View(fragment("session"), this);
    this.view.watch();
    this.composer.open(this.view.id);
    complain(this.composer.draft.problem);
    this.composer.focus();
    this.scroller.toEnd();
    this.sidebar.render();
    this.render();
  }

  #onConnected(isConnected) {
    if (isConnected) {
      if ($("#problem p").textContent === t("unreachable")) complain("");
      this.pane.markStale();
      this.outbox.flush();
    }
    this.render();
  }

  #onList(needing) {
    this.attention.needing = needing;
    this.sidebar.refresh();
    this.render();
  }

  #onOutbox() {
    this.view.watch();
    this.sidebar.render();
    this.render();
  }

  #onRefused({ kind, session }, why) {
    if (kind === "create" && session === this.view.id) this.go(null, { replacing: true });
    this.composer.reload();
    complain(why);
  }
}
