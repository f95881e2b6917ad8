// The input box. It is always live, a question never takes its focus, and its controls never move or change meaning.

import { Attachments } from "./attachments.js";
import { $, complain, h, isComposing, reconcile, reporting, setText, setValue } from "./dom.js";
import { drafts } from "./drafts.js";
import { Options } from "./options.js";
import { Suggestions } from "./suggestions.js";
import { t } from "./words.js";

const MENTIONS = /(?<!\S)@(?:"([^"\n]+)"|(\S+))/g;
export const mentionsIn = (text) => [...text.matchAll(MENTIONS)].map((match) => match[1] ?? match[2]);

export class Composer {
  session = null;
  draft = drafts.get(null);
  #box = $("#message");

  constructor(app) {
    this.app = app;
    this.options = new Options(app, this);
    this.attachments = new Attachments(this);
    this.suggestions = new Suggestions(app, () => this.#noteInput());
    this.#box.oninput = (event) => this.#noteInput(event);
    this.#box.onkeydown = (event) => this.#onKey(event);
    $("#composer").onsubmit = (event) => {
      event.preventDefault();
      this.#enter(null);
    };
    const control = (id, act) => {
      $(id).onclick = () => {
        this.focus();
        reporting(act);
      };
    };
    control("#now", () => this.#enter("now"));
    control("#later", () => this.#enter("later"));
    control("#stop", () => app.stop());
    control("#pause", () => app.view.ask("POST", app.view.live.paused ? "/resume" : "/pause"));
    control("#aside", () => this.#withTextTaken((text) => app.view.askAside(text)));
    $("#to").onchange = ({ target }) => this.change({ to: target.value });
    drafts.watch(() => this.reload());
  }

  open(session) {
    this.session = session;
    $("#to").replaceChildren();
    this.options.show(false);
    this.suggestions.close();
    this.reload();
  }

  /** After the draft has been changed from elsewhere. */
  reload() {
    const before = this.draft;
    this.draft = drafts.get(this.session);
    if (this.draft.problem && this.draft.problem !== before.problem) complain(this.draft.problem);
    setValue(this.#box, this.draft.text);
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
    this.render();
  }

  draftOf(session) {
    return drafts.get(session);
  }

  change(changes, session = this.session) {
    drafts.change(session, changes);
    this.reload();
  }

  giveBack(message, session = this.session) {
    drafts.giveBack(session, message);
    this.reload();
  }

  get settings() {
    return { ...this.app.view.settings, ...this.draft.settings };
  }

  /** A session gets them at once. For one that does not exist yet, they stay in the draft. */
  choose(settings) {
    const kept = { ...this.draft.settings, ...settings };
    if (this.session) {
      for (const name of Object.keys(settings)) delete kept[name];
      this.app.outbox.add("change", this.session, { settings });
    }
    this.change({ settings: kept });
  }

  /** A slash command holds nothing. */
  get isWriting() {
    return this.draft.text !== "" && !/^\/[a-z]*(\s|$)/.test(this.draft.text);
  }

  focus() {
    this.#box.focus();
  }

  /** Send the draft, with `fields` in place of its own. Returns whether there was anything to send. */
  submit(fields = {}) {
    const { goal, until, files } = this.draft;
    const implied = goal.trim() || (until.trim() && t("makePass", until.trim())) || (files.length > 0 && t("seeAttached"));
    const text = fields.text ?? (this.draft.text.trim() ? this.draft.text : implied);
    if (!text) return false;
    const message = { ...drafts.take(this.session), goal: goal.trim(), until: until.trim(), ...fields, text };
    this.options.show(false);
    this.reload();
    this.app.send(message);
    return true;
  }

  render() {
    const { view } = this.app;
    const { isBusy, live } = view;
    this.attachments.render(this.draft.files);
    this.options.render(this.draft, this.settings);
    this.#renderRecipients(view.info?.subagents ?? {});
    $("#composer").classList.toggle("busy", isBusy);
    $("#pause").ariaPressed = Boolean(live.paused);
    $("#pause").disabled = !isBusy && !live.paused && !live.jobs.length;
    $("#stop").disabled = !isBusy && !live.paused;
    $("#aside").hidden = !(isBusy && /[?\uff1f]\s*$/.test(this.draft.text.slice(-20)));
    setText($("#send"), t(isBusy ? "steer" : "send"));
    this.#box.placeholder = t(isBusy ? "correct" : "describe");
  }

  #noteInput(event) {
    const text = this.#box.value;
    const before = new Set(mentionsIn(this.draft.text));
    const added = mentionsIn(text).filter((mention) => !before.has(mention));
    const isPaste = /^insertFrom/.test(event?.inputType ?? "");
    const pasted = isPaste ? [...this.draft.pasted, ...added] : this.draft.pasted;
    this.change({ text, pasted, as_of: this.draft.as_of ?? this.app.view.shownSeq });
    this.app.typing.noteKey();
    if (isPaste) this.suggestions.close();
    else this.suggestions.update();
  }

  #onKey(event) {
    if (this.suggestions.takeKey(event) || event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.#enter("now");
    else this.#enter(event.altKey ? "later" : null);
  }

  async #enter(when) {
    const { view, slash } = this.app;
    this.suggestions.close();
    if (!this.options.isValid) return;
    this.focus();
    complain("");
    await this.attachments.adding;
    if (view !== this.app.view) return;
    const command = slash.find(this.draft.text);
    if (command) return reporting(() => this.#run(command, when));
    if (this.#mustAskForLimit()) return;
    if (view.live.questions.some(({ kind }) => kind === "approval") && /^(y|n|yes|no)$/i.test(this.draft.text.trim())) {
      this.change({ text: "" });
      return complain(t("loneYes"));
    }
    if (!this.submit({ when }) && view.isBusy && when !== "later") reporting(() => view.ask("POST", "/hurry"));
  }

  /** The command's own text leaves the draft, and the rest of the draft goes with any message that it gives. */
  async #run(command, when) {
    const { session, draft } = this;
    await this.#withTextTaken(async (text) => {
      const fields = await command(draft.as_of);
      if (!fields?.text) return;
      if (session !== this.session || this.#mustAskForLimit()) return this.giveBack({ text }, session);
      const typedSince = this.draft.text;
      this.submit({ when, as_of: draft.as_of, pasted: draft.pasted, ...fields });
      if (typedSince) this.giveBack({ text: typedSince });
    });
  }

  async #withTextTaken(act) {
    const { session, draft } = this;
    this.change({ text: "" });
    try {
      await act(draft.text);
    } catch (error) {
      this.giveBack({ text: draft.text, as_of: draft.as_of, pasted: draft.pasted }, session);
      throw error;
    }
  }

  #mustAskForLimit() {
    const input = $("#question .limit input");
    input?.focus();
    return Boolean(input);
  }

  /** The one that is chosen stays on offer when it ends, so that a message never changes its address unasked. */
  #renderRecipients(subagents) {
    const { to } = this.draft;
    const offered = [{ id: "", label: t("toAll") }, { id: "main", label: t("toMain") }];
    for (const [id, title] of Object.entries(subagents)) offered.push({ id, label: `${id} · ${title}` });
    if (!offered.some(({ id }) => id === to)) offered.push({ id: to, label: to });
    reconcile($("#to"), offered, ({ id, label }) => h("option", { value: id }, label));
    setValue($("#to"), to);
    $("#to").hidden = offered.length === 2 && !to;
  }
}
