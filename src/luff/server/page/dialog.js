// Modal dialogs. Each is made when it opens, and is removed when it closes.

import { $, button, fill, h, iconButton, reporting } from "./dom.js";
import { t } from "./words.js";

export class Dialog {
  body = h("div.content");
  #actions = h("div.actions");

  constructor(id, title, ...content) {
    const head = h("div.head", {}, h("h2", {}, title), iconButton("close", t("close"), () => this.close()));
    this.element = h("dialog", { id, "aria-label": title }, head, this.body, h("p.error", { role: "alert" }), this.#actions);
    this.closed = new Promise((resolve) => this.element.addEventListener("close", resolve));
    this.closed.then(() => this.element.remove());
    fill(this.body, ...content);
    document.body.append(this.element);
    this.element.showModal();
    $("input, select, textarea", this.body)?.focus();
  }

  close() {
    this.element.close();
  }

  offer(...buttons) {
    fill(this.#actions, ...buttons);
  }

  /** A button that closes the dialog, unless `act` fails. */
  action(kind, label, act, properties) {
    const actOnce = async ({ currentTarget }) => {
      if (currentTarget.ariaBusy === "true") return;
      currentTarget.ariaBusy = true;
      try {
        await act();
        this.close();
      } finally {
        currentTarget.ariaBusy = null;
      }
    };
    return button(kind, label, actOnce, properties);
  }
}

export const labelled = (text, field) => h("label.field", {}, h("span", {}, text), field);

export const checkbox = (text, field) => h("label.check", {}, field, h("span", {}, text));

/** A form of one line: a field, and the button that submits it. */
export function lineForm(label, placeholder, action, submit) {
  const input = h("input", { placeholder, required: true, spellcheck: false, autocapitalize: "off", "aria-label": label });
  const onsubmit = (event) => {
    event.preventDefault();
    reporting(() => submit(input));
  };
  return h("form.line", { onsubmit }, input, h("button", { type: "submit" }, action));
}
