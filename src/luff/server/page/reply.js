// One reply as it streams. The server renders Markdown, so finished blocks are sent to it and the rest shows as text.

import { call } from "./api.js";
import { copyButton, h, trusted } from "./dom.js";
import { t } from "./words.js";

export class Reply {
  #rest = h("p.streaming");
  #thought = null;
  #timer = null;
  #over = false;
  #said = "";
  #body = h("div.markdown", {}, this.#rest);
  element = h("article.reply", {}, this.#body);

  think(text) {
    if (!this.#thought) {
      this.#thought = h("p");
      this.element.prepend(h("details.thought", {}, h("summary", {}, t("thought")), this.#thought));
    }
    this.#thought.append(text);
  }

  say(text) {
    this.#said += text;
    this.#rest.append(text);
    this.#timer ??= setTimeout(() => this.#renderFinishedBlocks(), 250);
  }

  finish({ html, text, finish }) {
    this.#over = true;
    if (this.#isSelected && text.startsWith(this.#said)) this.#rest.append(text.slice(this.#said.length));
    this.#replaceText(html);
    if (html) this.element.append(copyButton(() => text, t("copyReply")));
    if (finish === "cut" && html) this.element.append(h("p.note", {}, t("cut")));
    if (!html && !this.#thought) this.element.remove();
  }

  discard() {
    this.#over = true;
    this.element.replaceChildren(h("p.note", {}, t("discarded")));
  }

  /** That would clear a selection in it, so it waits for as long as there is one. */
  #replaceText(html) {
    if (this.#isSelected) document.addEventListener("selectionchange", () => this.#replaceText(html), { once: true });
    else trusted(this.#body, html);
  }

  get #isSelected() {
    if (!this.#body.textContent) return false;
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(this.#body, true);
  }

  async #renderFinishedBlocks() {
    const length = this.#over ? 0 : finishedLength(this.#rest.textContent);
    const text = this.#rest.textContent.slice(0, length);
    const rendered = length && (await call("POST", "markdown", { text }).catch(() => null));
    if (rendered && !this.#over && !this.#isSelected) {
      this.#rest.before(...trusted(h("div"), rendered.html).childNodes);
      this.#rest.textContent = this.#rest.textContent.slice(length);
    }
    this.#timer = null;
    if (rendered) this.say("");
  }
}

/** Up to the last blank line that is outside a fence. */
function finishedLength(text) {
  let [position, length, fenced] = [0, 0, false];
  for (const line of text.split("\n").slice(0, -1)) {
    position += line.length + 1;
    if (/^\s*(```|~~~)/.test(line)) fenced = !fenced;
    else if (!fenced && !line.trim()) length = position;
  }
  return length;
}
