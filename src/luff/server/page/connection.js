// This tab's line to the hub.

import { token } from "./api.js";
import { newId } from "./storage.js";

export class Connection {
  isConnected = true;
  #port = null;
  #isShared = true;
  #watch = null;
  #onNews = null;

  constructor({ onConnected, onList, onAlert }) {
    Object.assign(this, { onConnected, onList, onAlert });
    try {
      const worker = new SharedWorker("page/worker.js", { type: "module" });
      worker.onerror = () => this.#useOwnHub();
      this.#use(worker.port);
    } catch {
      this.#useOwnHub();
    }
    for (const type of ["focus", "blur", "pageshow"]) addEventListener(type, () => this.#report());
    document.addEventListener("visibilitychange", () => this.#report());
    addEventListener("pagehide", () => this.#port?.postMessage({ leaves: true }));
  }

  /** In place of whatever this tab has watched so far. With no session, it watches none. */
  watch(session, onNews) {
    this.#watch = session ? { key: newId(), session, after: null } : null;
    this.#onNews = onNews;
    this.#report();
  }

  /** Some browsers have no shared workers. There a hidden tab gives up its connection, so that they do not run out. */
  async #useOwnHub() {
    const { Hub } = await import("./hub.js");
    const { port1, port2 } = new MessageChannel();
    new Hub().join(port1);
    this.#isShared = false;
    this.#use(port2);
  }

  #use(port) {
    this.#port = port;
    port.onmessage = ({ data }) => this.#hear(data);
    queueMicrotask(() => this.#report());
  }

  #report() {
    const isLookedAt = !document.hidden && document.hasFocus();
    const leaves = document.hidden && !this.#isShared;
    this.#port?.postMessage({ token: token.get(), watch: this.#watch, isLookedAt, leaves });
  }

  #hear({ news, connected, needing, alert, rollCall, signedOut }) {
    if (news && news.key === this.#watch?.key) {
      this.#watch.after = news.seq ?? this.#watch.after;
      this.#onNews(news);
    }
    if (connected !== undefined && connected !== this.isConnected) {
      this.isConnected = connected;
      this.onConnected(connected);
    }
    if (needing) this.onList(needing);
    if (alert) this.onAlert(alert);
    if (rollCall) this.#report();
    if (signedOut) dispatchEvent(new Event("signed-out"));
  }
}
