// Each session's draft, whole: its text, its files and all that was chosen for it. Every tab sees the same.

import { values } from "./storage.js";

const PREFIX = "luff.draft.";
const EMPTY = {
  text: "",
  as_of: null, // the last event that had been shown when its first key was pressed
  to: "",
  pin: false,
  goal: "",
  until: "",
  files: [],
  pasted: [], // the @paths that came in a paste, and so attach nothing
  settings: {}, // those of the session that have yet to be sent
  problem: "", // why it came back
};

/** The draft of a session that does not exist yet is that of `null`. */
const keyOf = (session) => PREFIX + (session ?? "");

export const drafts = {
  get: (session) => ({ ...EMPTY, ...values.get(keyOf(session)) }),

  change(session, changes) {
    const draft = { ...drafts.get(session), ...changes };
    if (!draft.text) Object.assign(draft, { as_of: null, pasted: [] });
    if (JSON.stringify(draft) === JSON.stringify(EMPTY)) values.remove(keyOf(session));
    else values.set(keyOf(session), draft);
  },

  take(session) {
    const draft = drafts.get(session);
    values.remove(keyOf(session));
    return draft;
  },

  /** Put a message before whatever has been written since. It keeps its address, and what its writer had seen. */
  giveBack(session, message) {
    const draft = drafts.get(session);
    const seen = [message.as_of, draft.as_of].filter((seq) => seq != null);
    drafts.change(session, {
      text: [message.text, draft.text].filter(Boolean).join("\n"),
      as_of: session && seen.length ? Math.min(...seen) : null,
      to: message.to || draft.to,
      pin: message.pin || draft.pin,
      goal: message.goal || draft.goal,
      until: message.until || draft.until,
      files: [...(message.files ?? []), ...draft.files],
      pasted: [...(message.pasted ?? []), ...draft.pasted],
      settings: { ...message.settings, ...draft.settings },
      problem: message.problem ?? draft.problem,
    });
  },

  watch: (listener) => values.watch(PREFIX, listener),
};
