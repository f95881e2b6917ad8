// What the user has asked for, on its way to the server: new sessions, their settings, messages and Stop.
//
// The entries stand in one line that all tabs see, and any tab sends the first of them. Each is kept until the server
// has answered, and does no harm if it arrives twice. So a broken connection or a closed tab loses and reorders nothing.

import { call, path, Refusal } from "./api.js";
import { drafts } from "./drafts.js";
import { files, newId, values } from "./storage.js";
import { t } from "./words.js";

const PREFIX = "luff.outbox.";
const RETRY_MS = 1500;

const unless = (status) => (error) => {
  if (error.status !== status) throw error;
};

const SENDERS = {
  async create({ session, settings }) {
    try {
      return await call("POST", "sessions", { id: session, ...settings }, 150);
    } catch (error) {
      const madeEarlier = error.status === 409 && (await call("GET", path("sessions", session)).catch(unless(404)));
      if (!madeEarlier) throw error;
      return madeEarlier;
    }
  },
  change: ({ session, settings }) => call("PATCH", path("sessions", session), settings, 150),
  stop: ({ session, turn }) => call("POST", path("sessions", session, "cancel"), { turn }),
  resume: ({ session }) => call("POST", path("sessions", session, "resume")),
  withdraw: ({ session, message }) => call("DELETE", path("sessions", session, "messages", message)).catch(unless(404)),
  async message({ id, session, text, when, pin, to, goal, until, as_of, pasted, files: attached = [] }) {
    const uploads = await Promise.all(attached.map(upload));
    const body = { id, text, when, pin, to: to || null, goal: goal || null, until: until || null, as_of, pasted, files: uploads };
    return call("POST", path("page", "sessions", session, "messages"), body, 150);
  },
};

async function upload({ id, name }) {
  const url = await files.get(id);
  if (!url) throw new Refusal(410, t("fileLost", name));
  return { name, data: url.slice(url.lastIndexOf(",") + 1) };
}

export class Outbox {
  entries = [];
  isDelayed = false;
  #settled = []; // The server has these, each by its `seq`, and the stream may not have shown them yet.
  #isSending = false;

  constructor({ onChange, onRefused }) {
    Object.assign(this, { onChange, onRefused });
    this.#read();
    values.watch(PREFIX, () => this.#changed());
    setInterval(() => this.flush(), RETRY_MS);
  }

  add(kind, session, fields = {}) {
    const written = Math.max(Date.now(), (this.#read().at(-1)?.written ?? 0) + 1);
    const entry = { ...fields, kind, session, id: newId(), written };
    values.set(PREFIX + entry.id, entry);
    this.#changed();
    this.flush();
  }

  /** It may have arrived with only the answer lost, so the server is told too. */
  withdraw({ id, session }) {
    values.remove(PREFIX + id);
    this.add("withdraw", session, { message: id });
  }

  /** Those of a kind that a view which has got to `seq` knows nothing of. */
  pending(kind, session, seq = Infinity) {
    const unshown = this.#settled.filter((entry) => entry.seq > seq);
    return [...unshown, ...this.entries].filter((entry) => entry.session === session && entry.kind === kind);
  }

  async flush() {
    if (this.#isSending || !this.#read().length) return;
    this.#isSending = true;
    try {
      // A page that is served over plain HTTP from another machine has no locks.
      await (navigator.locks?.request(PREFIX, () => this.#sendAll()) ?? this.#sendAll());
    } finally {
      this.#isSending = false;
    }
    if (!this.isDelayed) this.flush();
  }

  async #sendAll() {
    for (let [entry] = this.#read(); entry; [entry] = this.#read()) {
      try {
        const answer = await SENDERS[entry.kind ?? "message"](entry);
        this.#settled = [...this.#settled.slice(-20), { ...entry, seq: answer?.seq ?? 0 }];
        values.remove(PREFIX + entry.id);
      } catch (error) {
        if (!(error instanceof Refusal) || error.status === 401) {
          this.isDelayed = true;
          return this.#changed();
        }
        this.#refuse(entry, error);
      }
      this.isDelayed = false;
      this.#changed();
    }
    this.isDelayed = false;
  }

  /** Nothing may run without the settings that were chosen for it, so what follows those comes back with them. */
  #refuse(entry, error) {
    const { kind, session, settings } = entry;
    const isStillWanted = this.#read().some(({ id }) => id === entry.id);
    const following = settings ? this.entries.filter((it) => it.session === session && it.kind !== "stop") : [entry];
    const home = kind === "create" || (kind === "message" && !entry.to && error.status === 404) ? null : session;
    for (const each of isStillWanted ? following.toReversed() : []) {
      values.remove(PREFIX + each.id);
      if (each.kind === "message") drafts.giveBack(home, { ...each, problem: error.message });
    }
    if (kind === "create") drafts.giveBack(home, { settings });
    else if (settings?.budget || settings?.sandbox) drafts.giveBack(home, { settings, problem: error.message });
    this.onRefused(entry, error.message);
  }

  #changed() {
    this.#read();
    this.onChange();
  }

  #read() {
    this.entries = values.under(PREFIX).sort((one, other) => one.written - other.written || one.id.localeCompare(other.id));
    return this.entries;
  }
}
