// What the session, or one turn, has changed, file by file. A comment on a line is a message that carries its place.

import { query } from "./api.js";
import { mentionsIn } from "./composer.js";
import { diff, headingOf, sizeOf } from "./diffs.js";
import { $, button, editorKeys, fill, h, harmless, reconcile, reporting, roving, setText, setValue } from "./dom.js";
import { PATIENCE, showUndo, turnName, turnsOf } from "./past.js";
import { t } from "./words.js";

const OPEN_LINES = 1500; // Files are open from the start, until they have this many lines together.

export class Review {
  #turn = ""; // or the whole session
  #wantsLastTurn = false;
  #choices = 0; // how often the user has chosen what to see
  #comment = null;

  constructor(app) {
    this.app = app;
    $("#scope").onchange = ({ target }) => this.choose(target.value);
    $("#undo").onclick = () => reporting(() => showUndo(app.view.id, this.#turn ? { turn: this.#turn } : { everything: true }));
    $("#rewind").onclick = () => reporting(() => app.rewind({ turn: this.#turn || undefined }));
  }

  get version() {
    const { changed_at, info } = this.app.view.live;
    return `${this.#choices} ${changed_at} ${info.turn}`;
  }

  get isWriting() {
    return Boolean(this.#comment?.box.value);
  }

  choose(turn, { isLast = false } = {}) {
    [this.#turn, this.#wantsLastTurn] = [turn, isLast];
    this.#choices++;
    this.app.render();
  }

  clear() {
    this.#rescueComment();
    this.#turn = "";
    for (const part of ["#files", "#scope", "#changes .total", "#changes .notes"]) fill($(part));
  }

  async load(view) {
    const choices = this.#choices;
    const [steps, turns] = await Promise.all([view.ask("GET", "/undo/steps", undefined, PATIENCE), turnsOf(view.id)]);
    const changing = [...new Set(steps.map(({ turn }) => turn))];
    let turn = this.#wantsLastTurn ? changing[0] : this.#turn;
    if (!changing.includes(turn)) turn = "";
    const { files, notes } = await view.ask("GET", `/diff${query({ turn: turn || null })}`, undefined, PATIENCE);
    if (view !== this.app.view || choices !== this.#choices) return;
    [this.#turn, this.#wantsLastTurn] = [turn, false];
    const scopes = [{ id: "", label: t("wholeSession") }, ...changing.map((id) => ({ id, label: turnName(turns, id) }))];
    reconcile($("#scope"), scopes, ({ id }) => h("option", { value: id }), (option, { label }) => setText(option, label));
    setValue($("#scope"), turn);
    $("#undo").disabled = !changing.length;
    const sum = (name) => files.reduce((total, file) => total + file[name], 0);
    const total = [t(files.length === 1 ? "oneFileChanged" : "filesChanged", files.length), " ", sizeOf({ added: sum("added"), removed: sum("removed") })];
    fill($("#changes .total"), files.length ? total : t("noFiles"));
    fill($("#changes .notes"), notes.map((note) => h("p.notice", {}, harmless(note))));
    this.#showFiles(files);
  }

  #showFiles(files) {
    let lines = 0;
    const items = files.map((file) => {
      lines += file.added + file.removed;
      return { ...file, id: file.path, isOpen: lines <= OPEN_LINES };
    });
    reconcile($("#files"), items, ({ isOpen }) => h("details.file", { open: isOpen }, h("summary"), h("div")), (element, file) => {
      fill($("summary", element), headingOf(file));
      element.ontoggle = () => this.#fill(element, file);
      this.#fill(element, file);
    });
    if (this.#comment && !this.#comment.form.isConnected) this.#rescueComment();
  }

  /** A file that is being commented on stays as the user saw it. */
  #fill(element, file) {
    if (!element.open || element.shownDiff === file.diff || element.contains(this.#comment?.form ?? null)) return;
    element.shownDiff = file.diff;
    const gutter = (line) => {
      if (line.number === null) return h("span.number");
      const onclick = ({ target }) => this.#startComment(target, file.path, line);
      const label = t(line.kind === "removed" ? "commentOnRemoved" : "commentOn", line.number);
      return h("button.number", { onclick, "data-number": line.number, "aria-label": label, title: label });
    };
    const shown = file.diff && diff(file.diff, gutter);
    fill(element.lastChild, file.remark && h("p.note", {}, harmless(file.remark)), shown);
    if (!shown) return;
    shown.removeAttribute("tabindex");
    roving(shown, "button.number")();
  }

  #startComment(gutter, path, line) {
    const { app } = this;
    const place = t(line.kind === "removed" ? "placeRemoved" : "place", path, line.number);
    const quote = `${place}\n> ${line.text.slice(1, 500)}`;
    const box = h("textarea", { rows: 2, placeholder: t("commentHelp"), "aria-label": t("comment"), oninput: () => app.typing.noteKey() });
    const [session, as_of] = [app.view.id, app.view.shownSeq];
    const message = () => ({ text: `${quote}\n\n${box.value}`, as_of, pasted: mentionsIn(quote) });
    const close = () => {
      form.remove();
      this.#comment = null;
      gutter.focus();
      this.choose(this.#turn); // The file may have changed meanwhile.
    };
    const send = (when) => {
      if (!box.value.trim()) return;
      app.send({ ...message(), when });
      close();
    };
    box.onkeydown = editorKeys(() => send(null), close);
    const buttons = [
      button("button.quiet", t("back"), close),
      button("button", t("later"), () => send("later"), { title: t("laterHelp") }),
      button("button.primary", t("send"), () => send(null)),
    ];
    const form = h("div.comment", {}, box, h("div.actions", {}, buttons));
    this.#rescueComment();
    this.#comment = { form, box, message, session };
    gutter.parentElement.after(form);
    box.focus();
  }

  /** One that was not sent goes to the composer. */
  #rescueComment() {
    if (this.isWriting) this.app.composer.giveBack(this.#comment.message(), this.#comment.session);
    this.#comment?.form.remove();
    this.#comment = null;
  }
}
