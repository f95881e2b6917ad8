// The pane beside the transcript, which shows the changes or the timeline. On a phone it takes the transcript's place.

import { $, reporting } from "./dom.js";

const REFRESH_MS = 700; // the least time between two readings of a session that is at work

export class Pane {
  name = null;
  #shown = null; // the version of its content that was last asked for
  #isLoading = false;

  /** Each panel has `version`, which changes when it is out of date, `load` and `clear`. */
  constructor(app, panels) {
    Object.assign(this, { app, panels });
    for (const name of Object.keys(panels)) $(`#show-${name}`).onclick = () => this.show(this.name === name ? null : name);
    $("#pane").addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      $(`#show-${this.name}`).focus();
      this.show(null);
    });
  }

  get coversTranscript() {
    return !$("#scroller").checkVisibility();
  }

  show(name) {
    [this.name, this.#shown] = [name, null];
    $("#pane").hidden = !name;
    $("#main").classList.toggle("with-pane", Boolean(name));
    for (const each of Object.keys(this.panels)) {
      $(`#${each}`).hidden = each !== name;
      $(`#show-${each}`).ariaPressed = each === name;
    }
    if (name) $(`#${name}`).focus();
    this.render();
  }

  markStale() {
    this.#shown = null;
  }

  /** Before another session is opened. */
  clear() {
    for (const panel of Object.values(this.panels)) panel.clear();
    this.show(null);
  }

  async render() {
    const panel = this.panels[this.name];
    if (!panel || this.#isLoading || !this.app.view.info || panel.version === this.#shown) return;
    [this.#isLoading, this.#shown] = [true, panel.version];
    await reporting(() => panel.load(this.app.view));
    const rest = this.#shown === null || !this.app.view.isBusy ? 0 : REFRESH_MS;
    setTimeout(() => {
      this.#isLoading = false;
      this.render();
    }, rest);
  }
}
