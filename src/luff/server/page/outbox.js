// Messages on their way to the server. Each has its id from the start, and is kept in the browser until the server has
// it, so sending it again, after a broken connection or a reload, can neither lose it nor double it.

import { call, path, pause, Refusal } from "./api.js";

const PREFIX = "luff.outbox.";

export const newId = () =>
  [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export class Outbox {
  entries = Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => JSON.parse(localStorage.getItem(key)))
    .sort((one, other) => one.written - other.written);
  #sending = false;

  constructor({ onChange, onStored, onRefused }) {
    Object.assign(this, { onChange, onStored, onRefused });
  }

  /** `create` is the body that makes the session, if it is a new one, and `change` is to be made to it first. */
  add(message) {
    const entry = { id: newId(), written: Date.now(), ...message };
    this.entries.push(entry);
    try {
      localStorage.setItem(PREFIX + entry.id, JSON.stringify(entry));
    } catch {
      // There is no room for it there. It is still sent from memory.
    }
    this.onChange();
    this.flush();
  }

  /** Those of a session that its events do not show yet. */
  pending(session, known) {
    this.entries = this.entries.filter((entry) => !(entry.stored && (entry.session !== session || known.has(entry.id))));
    return this.entries.filter((entry) => entry.session === session && !known.has(entry.id));
  }

  async flush() {
    if (this.#sending) return;
    this.#sending = true;
    for (let entry, failures = 0; (entry = this.entries.find((each) => !each.stored)); this.onChange()) {
      try {
        await this.#send(entry);
        [entry.stored, failures] = [true, 0];
        localStorage.removeItem(PREFIX + entry.id);
        this.onStored(entry);
      } catch (error) {
        if (error.status === 409 && entry.turn) {
          entry.turn = null; // That turn has ended, so this starts the next.
        } else if (error instanceof Refusal && error.status !== 401) {
          this.entries = this.entries.filter((each) => each !== entry);
          localStorage.removeItem(PREFIX + entry.id);
          this.onRefused(entry, error.message);
        } else {
          entry.delayed = true;
          this.onChange();
          await pause(Math.min(0.25 * 2 ** failures++, 5));
        }
      }
    }
    this.#sending = false;
  }

  async #send({ id, session, text, when, pin, to, goal, until, as_of, turn, create, change }) {
    if (create) {
      await call("POST", "sessions", { id: session, ...create }).catch((error) => {
        if (error.status !== 409) throw error;
      });
    } else if (change) {
      await call("PATCH", path("sessions", session), change);
    }
    await call("POST", path("sessions", session, "messages"), { id, text, when, pin, to, goal, until, as_of, expect_turn: turn, expand: true });
  }
}
