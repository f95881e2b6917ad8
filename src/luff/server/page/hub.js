// The one connection to the server. A browser allows a site only six, so all tabs share this, in a shared worker.
//
// Each tab says which session it watches, and from which event on. Whenever that changes, or the connection breaks, the
// stream is opened again from where every tab has got to. So each tab gets each event exactly once.

const STREAM = new URL("../api/v1/page/stream", import.meta.url);
const SILENCE_MS = 40_000; // Two heartbeats have been missed.
const ROLL_CALL_MS = 60_000;

export class Hub {
  #tabs = new Map(); // by port
  #token = null;
  #stream = null;
  #status = {}; // what a tab that joins has to be told

  constructor() {
    setInterval(() => this.#callRoll(), ROLL_CALL_MS);
  }

  join(port) {
    port.onmessage = ({ data }) => (data.leaves ? this.#drop(port) : this.#hear(port, data));
  }

  #hear(port, { token, watch, isLookedAt }) {
    const known = this.#tabs.get(port);
    const isSameWatch = known?.watch?.key === watch?.key;
    this.#tabs.set(port, { watch: isSameWatch ? known?.watch : watch, isLookedAt, isPresent: true });
    if (!known) port.postMessage(this.#status);
    if (isSameWatch && token === this.#token && this.#stream) return;
    this.#token = token;
    this.#reopen();
  }

  #drop(port) {
    const tab = this.#tabs.get(port);
    this.#tabs.delete(port);
    if (tab?.watch || !this.#tabs.size) this.#reopen();
  }

  /** A tab that has crashed says no goodbye. One that was only frozen answers later, and so joins again. */
  #callRoll() {
    for (const [port, tab] of this.#tabs) {
      if (!tab.isPresent) this.#drop(port);
      tab.isPresent = false;
      port.postMessage({ rollCall: true });
    }
  }

  async #reopen() {
    this.#stream?.abort();
    this.#stream = this.#tabs.size ? new AbortController() : null;
    const signal = this.#stream?.signal;
    for (let failures = 0; signal && !signal.aborted; failures++) {
      const hasWorked = await this.#read(signal);
      if (signal.aborted) return;
      if (hasWorked) failures = 0;
      this.#tellAll({ connected: false });
      await new Promise((resolve) => setTimeout(resolve, Math.min(250 * 2 ** failures, 3000)));
    }
  }

  /** Until the connection ends. Returns whether it lasted a while. */
  async #read(signal) {
    const silence = new AbortController();
    const opened = Date.now();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const response = await fetch(STREAM, {
        method: "POST",
        headers: { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" },
        body: JSON.stringify({ watches: [...this.#tabs.values()].map(({ watch }) => watch).filter(Boolean) }),
        credentials: "omit",
        signal: AbortSignal.any([signal, silence.signal]),
      });
      if (response.status === 401) for (const port of this.#tabs.keys()) port.postMessage({ signedOut: true });
      if (!response.ok) return false;
      this.#tellAll({ connected: true });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk = await reader.read(); !chunk.done && !signal.aborted; chunk = await reader.read()) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data: ")) this.#pass(JSON.parse(line.slice(6)));
      }
    } catch {
      // However it broke, it is opened again.
    } finally {
      clearTimeout(timer);
      silence.abort();
    }
    return Date.now() - opened > 3000;
  }

  #pass(news) {
    if (news.key === null) {
      this.#tellAll({ needing: news.needing });
      for (const alert of news.alerts) this.#alert(alert);
      return;
    }
    for (const [port, { watch }] of this.#tabs) {
      if (watch?.key !== news.key) continue;
      watch.after = news.seq ?? watch.after;
      port.postMessage({ news });
    }
  }

  /** One tab gives it, and none if the user is looking at that session. */
  #alert(alert) {
    const watching = [...this.#tabs].filter(([, { watch }]) => watch?.session === alert.session);
    if (watching.some(([, { isLookedAt }]) => isLookedAt)) return;
    const [port] = watching[0] ?? [...this.#tabs].at(-1);
    port.postMessage({ alert });
  }

  #tellAll(status) {
    Object.assign(this.#status, status);
    for (const port of this.#tabs.keys()) port.postMessage(status);
  }
}
