// The input box. It is always live, and a question never takes its focus or its keys.

import { $, h, isComposing, reconcile, setText } from "./dom.js";
import { Unattended } from "./unattended.js";
import { t } from "./words.js";

const keyOf = (session) => `luff.draft.${session ?? ""}`;

export class Composer {
  #box = $("#composer textarea");
  #key = "";
  #asOf = null; // the last event that had been shown when the draft's first key was pressed
  #busy = false;
  unattended = new Unattended();

  constructor({ onSend, onStop, onPlan, onPause, onHurry, onAside, onKey, lastShown }) {
    const send = (when) => {
      if (!this.unattended.isValid) return;
      const text = this.#box.value.trim() ? this.#box.value : this.unattended.prompt;
      if (text) {
        const about = { pin: $("#pin").ariaPressed === "true", to: $("#to").value || null, as_of: this.#asOf };
        this.#set("");
        onSend({ text, when, ...about, ...this.unattended.take() });
        $("#to").value = "";
        $("#pin").ariaPressed = false;
      } else if (this.#busy) {
        onHurry();
      }
      this.#box.focus();
    };
    this.#box.oninput = () => {
      this.#asOf ??= lastShown();
      this.#set(this.#box.value);
      onKey();
    };
    $("#pause").onclick = () => {
      onPause();
      this.focus();
    };
    $("#aside").onclick = () => {
      onAside(this.take());
      this.focus();
    };
    this.#box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      event.preventDefault();
      send(event.ctrlKey || event.metaKey ? "now" : event.altKey ? "later" : null);
    };
    $("#composer").onsubmit = (event) => {
      event.preventDefault();
      send(null);
    };
    $("#now").onclick = () => send("now");
    $("#later").onclick = () => send("later");
    $("#plan-first").onclick = ({ target }) => {
      onPlan((target.ariaPressed = target.ariaPressed !== "true"));
      this.focus();
    };
    $("#pin").onclick = ({ target }) => {
      target.ariaPressed = target.ariaPressed !== "true";
      this.focus();
    };
    $("#stop").onclick = () => {
      onStop();
      this.focus();
    };
  }

  /** Each session has a draft of its own, which survives a reload. */
  open(session) {
    this.#key = keyOf(session);
    $("#to").replaceChildren();
    this.unattended.open(session);
    this.#asOf = JSON.parse(sessionStorage.getItem(`${this.#key}.asOf`));
    this.#set(sessionStorage.getItem(this.#key) ?? "");
  }

  get isWriting() {
    return this.#box.value !== "";
  }

  focus() {
    this.#box.focus();
  }

  take() {
    const text = this.#box.value;
    this.#set("");
    return text;
  }

  /** Put text before the draft of a session: by default, the open one. It keeps its address, and what its writer had seen. */
  giveBack(text, session, to, asOf = null) {
    const key = session === undefined ? this.#key : keyOf(session);
    if (to && key === this.#key) this.#address(to);
    const joined = (draft) => [text, draft].filter(Boolean).join("\n");
    if (key === this.#key && asOf !== null) this.#asOf = Math.min(asOf, this.#asOf ?? asOf);
    if (key === this.#key) this.#set(joined(this.#box.value));
    else sessionStorage.setItem(key, joined(sessionStorage.getItem(key)));
  }

  /** A session that does not exist yet has no mode, so `planning` is left as the user set it. */
  render(busy, planning, paused) {
    this.#busy = busy;
    this.#offerAside();
    $("#pause").hidden = !busy && !paused;
    setText($("#pause"), t(paused ? "resume" : "pause"));
    if (planning !== undefined) $("#plan-first").ariaPressed = planning;
    $("#plan-first").hidden = busy;
    for (const id of ["#now", "#later", "#stop"]) $(id).hidden = !busy;
    setText($("#send"), t(busy ? "steer" : "send"));
    setText($("#composer .hint"), t(busy ? "busyHint" : "idleHint"));
    this.#box.placeholder = t(busy ? "correct" : "describe");
  }

  /** The one that is chosen stays on offer when it ends, so that a message never changes its address unasked. */
  renderRecipients(agents) {
    const select = $("#to");
    const chosen = select.selectedOptions[0];
    const offered = [{ id: "", label: t("toAll") }, { id: "main", label: t("toMain") }];
    for (const [id, { title }] of agents) offered.push({ id, label: `${id} · ${title}` });
    if (chosen && !offered.some(({ id }) => id === chosen.value)) offered.push({ id: chosen.value, label: chosen.text });
    reconcile(select, offered, ({ id, label }) => h("option", { value: id }, label), () => {});
    select.value = chosen?.value ?? "";
    select.hidden = !agents.size && !select.value;
  }

  #offerAside() {
    $("#aside").hidden = !(this.#busy && /[?\uff1f]\s*$/.test(this.#box.value.slice(-20)));
  }

  #address(to) {
    const select = $("#to");
    if (![...select.options].some(({ value }) => value === to)) select.append(h("option", { value: to }, to));
    select.value = to;
    select.hidden = false;
  }

  #set(text) {
    if (this.#box.value !== text) this.#box.value = text;
    if (!text) this.#asOf = null;
    this.#offerAside();
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
    try {
      sessionStorage.setItem(`${this.#key}.asOf`, JSON.stringify(this.#asOf));
      sessionStorage.setItem(this.#key, text);
    } catch {
      // It is too large to keep. It is still in the box.
    }
  }
}
