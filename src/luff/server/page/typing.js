// Telling the session that the user is writing, so that no change starts, or no follow-up while one is being edited.

import { call, farewell, path } from "./api.js";
import { newId } from "./storage.js";

const RENEW_MS = 1000;
const RENEW_EDITING_MS = 8000;
const TICK_MS = 50;

export class TypingHold {
  #writer = newId();
  #lastKey = -Infinity;
  #changes = { editing: false, session: null, told: -Infinity }; // Each hold has the session that it is on.
  #followUps = { editing: true, session: null, told: -Infinity };
  #telling = Promise.resolve();
  #untold = 0;

  constructor(app) {
    this.app = app;
    setInterval(() => this.#tend(), TICK_MS);
    addEventListener("pagehide", () => {
      for (const { session, editing } of [this.#changes, this.#followUps]) {
        if (session) farewell(path("sessions", session, "typing"), { writer: this.#writer, editing, done: true });
      }
    });
  }

  noteKey() {
    this.#lastKey = performance.now();
    this.#tend();
  }

  /** Until the next key. */
  letGo() {
    this.#lastKey = -Infinity;
    this.#tend();
  }

  /** It lasts for as long as the queue has an editor open. Resolves once the server knows. */
  holdFollowUps() {
    return this.#hold(this.#followUps);
  }

  #tend() {
    if (this.#untold) return;
    const { view, queue, composer, review, outbox } = this.app;
    const now = performance.now();
    const [changes, followUps] = [this.#changes, this.#followUps];

    if (followUps.session && (followUps.session !== view.id || !queue.editing)) this.#release(followUps);
    else if (queue.editing && now - followUps.told > RENEW_EDITING_MS) this.#hold(followUps);

    const isEditingSteer = Boolean(queue.editing) && queue.editing.when !== "later";
    const isWriting = (composer.isWriting || review.isWriting || isEditingSteer) && this.#lastKey > -Infinity;
    const isSending = outbox.pending("message", view.id).length > 0;
    const hasFreshKey = this.#lastKey > changes.told && now - this.#lastKey < 2 * RENEW_MS;
    const seconds = view.info?.typing_hold ?? 0;
    const isDue = seconds > 0 && now - changes.told >= Math.min(RENEW_MS, (seconds * 1000) / 3);
    if (changes.session && (changes.session !== view.id || !(isWriting || isSending))) this.#release(changes);
    else if (isWriting && hasFreshKey && isDue && view.isBusy) this.#hold(changes);
  }

  #hold(hold) {
    Object.assign(hold, { session: this.app.view.id, told: performance.now() });
    return this.#tell(hold, false);
  }

  #release(hold) {
    this.#tell(hold, true);
    Object.assign(hold, { session: null, told: -Infinity });
  }

  /** One request at a time, so that they arrive in order. If one fails, its hold ends by itself. */
  #tell({ session, editing }, done) {
    const post = () => call("POST", path("sessions", session, "typing"), { writer: this.#writer, editing, done }).catch(() => {});
    this.#untold++;
    this.#telling = this.#telling.then(post).then(() => this.#untold--);
    return this.#telling;
  }
}
