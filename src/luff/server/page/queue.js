// The waiting messages, each with what it waits for, and then those that the server does not have yet.

import { call, path } from "./api.js";
import { $, button, complain, editorKeys, h, reconcile, setText } from "./dom.js";
import { t } from "./words.js";

export class Queue {
  #editor = null;

  constructor(app) {
    this.app = app;
  }

  /** The message that is being edited, if one is. */
  get editing() {
    return this.#editor?.message;
  }

  render() {
    const { view, outbox } = this.app;
    const leaving = new Set(view.pending("withdraw").map(({ message }) => message));
    const stored = view.live.waiting.filter(({ id }) => !leaving.has(id));
    const unsent = view.pending("message").filter(({ id }) => !view.live.waiting.some((each) => each.id === id));
    const messages = [...stored, ...unsent];
    if (this.#editor?.isOpen && !messages.some(({ id }) => id === this.editing.id)) this.#rescue(t("tooLate"));
    const isDelayed = outbox.isDelayed || !this.app.connection.isConnected;
    reconcile($("#waiting"), messages, (message) => this.#row(message.id), (row, message) => {
      const isStored = stored.includes(message);
      const names = message.attached ?? message.files?.map(({ name }) => name) ?? [];
      row.dataset.when = message.when ?? "next";
      setText($(".text", row), [message.text.slice(0, 500), ...names].join(" · "));
      setText($(".receipt", row), isStored ? t(`behind_${message.behind}`, message.behind_what) : t(isDelayed ? "resending" : "sending"));
      setText($(".acknowledgement", row), message.remark ?? "");
      $(".promote", row).disabled = !isStored || message.when === "now" || !view.isBusy;
      $(".edit", row).disabled = !isStored || message.landed;
      $(".withdraw", row).disabled = Boolean(message.landed);
    });
  }

  /** Put any edit that is under way into the composer. */
  leave() {
    if (this.#editor) this.#rescue("");
    $("#waiting").replaceChildren();
  }

  #row(id) {
    const { view, outbox, composer } = this.app;
    const promote = () => {
      composer.focus();
      return view.ask("PATCH", `/messages/${path(id)}`, { when: "now" });
    };
    const withdraw = () => {
      composer.focus();
      outbox.withdraw({ id, session: view.id });
    };
    const about = h("div.about", {}, h("p.text"), h("p.receipts", {}, h("span.receipt"), h("span.acknowledgement")));
    const actions = [
      button("button.quiet.promote", t("now"), promote, { title: t("nowHelp") }),
      button("button.quiet.edit", t("edit"), () => this.#edit(row, id)),
      button("button.quiet.withdraw", t("withdraw"), withdraw),
    ];
    const row = h("li", {}, about, h("div.actions", {}, actions));
    return row;
  }

  async #edit(row, id) {
    const { view, typing } = this.app;
    const route = path("page", "sessions", view.id, "messages", id);
    if (this.#editor) this.#rescue("");
    const message = view.live.waiting.find((each) => each.id === id);
    const box = h("textarea", { rows: 2, "aria-label": t("edit"), oninput: () => typing.noteKey() });
    const editor = { message, route, box, session: view.id, as_of: view.shownSeq, conflict: h("p.conflict", { role: "alert" }) };
    const [save, close] = [() => this.#save(editor), () => this.#close()];
    box.onkeydown = editorKeys(save, close);
    editor.form = h("div.editor", {}, editor.conflict, box, button("button", t("back"), close), button("button.primary", t("save"), save));
    this.#editor = editor;
    try {
      await typing.holdFollowUps();
      editor.was = box.defaultValue = (await call("GET", route)).text;
    } catch (error) {
      this.#close();
      throw error;
    }
    if (this.#editor !== editor) return;
    editor.isOpen = true;
    row.append(editor.form);
    box.focus();
    box.selectionStart = box.value.length;
    this.app.render();
  }

  async #save(editor) {
    const { route, box, was, as_of } = editor;
    editor.isOpen = false;
    try {
      await call("PATCH", route, { text: box.value, was, as_of });
      if (this.#editor === editor) this.#close();
    } catch (error) {
      if (error.status !== 409) throw error;
      const now = await call("GET", route);
      if (now.status !== "waiting" || now.text === was) return this.#rescue(t("tooLate"));
      editor.was = now.text;
      setText(editor.conflict, t("editedElsewhere", now.text.slice(0, 500)));
    } finally {
      editor.isOpen = true;
    }
  }

  #close() {
    this.#editor?.form.remove();
    this.#editor = null;
    this.app.composer.focus();
  }

  /** The message cannot be edited any more, so the new text goes to the composer. */
  #rescue(why) {
    const { box, message, session, as_of } = this.#editor ?? {};
    this.#close();
    if (!box || box.value === box.defaultValue) return;
    this.app.composer.giveBack({ text: box.value, to: message.to, as_of }, session);
    complain(why);
  }
}
