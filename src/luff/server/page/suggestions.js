// The list that opens above the composer for a slash command or an @path.

import { call, query } from "./api.js";
import { $, fill, h, harmless, isComposing } from "./dom.js";

export class Suggestions {
  #box = $("#message");
  #list = $("#suggestions");
  #offered = [];
  #marked = 0;
  #start = 0; // of the word that a suggestion replaces
  #asked = 0;

  constructor(app, onChosen) {
    Object.assign(this, { app, onChosen });
    this.#box.addEventListener("blur", () => this.close());
    this.#list.onpointerdown = (event) => event.preventDefault(); // The composer keeps the focus.
  }

  async update() {
    const asked = ++this.#asked;
    const before = this.#box.value.slice(0, this.#box.selectionStart);
    const [word] = before.match(/^\/[\w:-]*$|(?<!\S)@[^\s"]*$/) ?? [];
    if (!word) return this.close();
    const offered = await (word[0] === "/" ? this.#commands(word) : this.#paths(word.slice(1))).catch(() => []);
    if (asked !== this.#asked) return;
    this.#start = before.length - word.length;
    this.#show(offered);
  }

  close() {
    this.#asked++;
    this.#show([]);
  }

  /** Returns whether the key was for the list. Enter sends what is already written out in full. */
  takeKey(event) {
    if (!this.#offered.length || isComposing(event) || event.shiftKey) return false;
    const word = this.#box.value.slice(this.#start, this.#box.selectionStart);
    const marked = this.#offered[this.#marked];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isWhole = marked.text.trim() === word || (this.#marked === 0 && !this.#isFor(word));
    if (step) this.#mark((this.#marked + step + this.#offered.length) % this.#offered.length);
    else if (event.key === "Escape") this.close();
    else if (event.key === "Tab" || (event.key === "Enter" && !isWhole)) this.#choose(marked);
    else return false;
    event.preventDefault();
    return true;
  }

  /** The list may be some keys behind the word, and a loose match is no reason to take Enter. */
  #isFor(word) {
    return this.#offered[0].text.toLowerCase().includes(word.slice(1).toLowerCase());
  }

  async #commands(word) {
    const all = await this.app.slash.all();
    const matching = all.filter(({ name }) => name.startsWith(word.slice(1))).sort((one, other) => one.name.localeCompare(other.name));
    return matching.map(({ name, usage, summary }) => ({ text: `/${name} `, label: usage, detail: summary }));
  }

  async #paths(typed) {
    const names = await call("GET", `page/paths${query({ typed, session: this.app.view.info?.id })}`);
    const mention = (name) => (name.includes(" ") ? `@"${name}" ` : `@${name}${name.endsWith("/") ? "" : " "}`);
    return names.map((name) => ({ text: mention(name), label: harmless(name) }));
  }

  #show(offered) {
    this.#offered = offered;
    const option = (each, index) =>
      h("li", { id: `suggestion-${index}`, role: "option", onclick: () => this.#choose(each) }, h("code", {}, each.label), h("span", {}, each.detail));
    fill(this.#list, offered.map(option));
    this.#list.hidden = !offered.length;
    this.#mark(0);
  }

  #mark(index) {
    const option = this.#list.children[index];
    this.#marked = index;
    for (const each of this.#list.children) each.ariaSelected = each === option;
    option?.scrollIntoView({ block: "nearest" });
    if (option) this.#box.setAttribute("aria-activedescendant", option.id);
    else this.#box.removeAttribute("aria-activedescendant");
  }

  #choose({ text }) {
    this.#box.setRangeText(text, this.#start, this.#box.selectionStart, "end");
    this.close();
    this.onChosen();
  }
}
