// Telling the session that the user is writing a message, so that no change starts meanwhile.

import { call, path } from "./api.js";
import { newId } from "./outbox.js";

const RENEW_MS = 1000;
const TICK_MS = 50;

export class TypingHold {
  #writer = newId();
  #lastKey = -Infinity;
  #lastTold = -Infinity;
  #held = null; // the session that is being held
  #telling = false;

  /** `isSending` is whether a message has left the draft, and is not yet stored. */
  constructor({ view, isWriting, isSending }) {
    Object.assign(this, { view, isWriting, isSending });
    setInterval(() => this.#tell(), TICK_MS);
  }

  noteKey() {
    this.#lastKey = performance.now();
    this.#tell();
  }

  /** Until the next key. */
  letGo() {
    this.#lastKey = -Infinity;
    this.#tell();
  }

  /** One request at a time, so that they arrive in order. */
  async #tell() {
    if (this.#telling) return;
    const { id, state, summary } = this.view();
    const now = performance.now();
    const isWriting = this.isWriting() && this.#lastKey > -Infinity;
    const hasFreshKey = this.#lastKey > this.#lastTold && now - this.#lastKey < 2 * RENEW_MS;
    const seconds = summary?.typing_hold ?? 10;
    const isDue = seconds > 0 && now - this.#lastTold >= Math.min(RENEW_MS, (seconds * 1000) / 3);
    if (this.#held && (this.#held !== id || !(isWriting || this.isSending()))) {
      const session = this.#held;
      [this.#held, this.#lastTold] = [null, -Infinity];
      await this.#post(session, true);
    } else if (isWriting && hasFreshKey && isDue && state.turn) {
      [this.#held, this.#lastTold] = [id, now];
      await this.#post(id, false);
    }
  }

  async #post(session, done) {
    this.#telling = true;
    // If it fails, the hold ends by itself, and the stream of events will report the outage.
    await call("POST", path("sessions", session, "typing"), { writer: this.#writer, done }).catch(() => {});
    this.#telling = false;
  }
}
