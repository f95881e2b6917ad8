// The events that the transcript tells in one line, in the page's language.

import { harmless } from "./dom.js";
import { t } from "./words.js";

const note = (text) => ["p.note", text];
const notice = (text) => ["p.notice", text];

const NOTES = {
  "message.missed": ({ text }) => notice(t("missed", text.slice(0, 80))),
  "standing.forbidden": ({ rule }) => notice(t("forbidden", harmless(rule))),
  "standing.lifted": ({ text }) => note(t("lifted", text)),
  "permission.allowed": ({ rule }) => note(t("allowedAlways", harmless(rule))),
  "permission.revoked": ({ rule }) => note(t("revoked", harmless(rule))),
  "goal.reported": ({ status, text }) => status === "met" && note(t("goalMet", text)),
  "session.forked": ({ source }) => notice(t("forked", source)),
  "worktree.entered": ({ worktree }) => note(t("enteredWorktree", worktree.path, worktree.branch)),
  "worktree.left": ({ outcome, count, note: more }) => notice(`${t(`worktree_${outcome}`, count)} ${more ?? ""}`),
  "session.renamed": ({ title }) => note(t("renamed", title)),
  "model.routed": ({ opinions, picked, model, reason }) => (opinions || picked) && note(t("routed", model, reason)),
  "model.effort_raised": ({ model, effort, reason }) => note(t("effortRaised", model, t(`effort_${effort}`), reason)),
  "model.switched": ({ picked, barred, model, previous, reason }) => !picked && notice(t(barred ? "barred" : "switched", model, previous, reason)),
  "context.rebased": ({ reason }) => notice(reason),
  notice: ({ text }) => notice(text),
  "turn.ended": ({ outcome, error, is_of_model }) => {
    if (outcome === "failed") return ["p.failure", is_of_model ? `${error}\n${t("tryAnotherModel")}` : error];
    return outcome === "cancelled" && note(t("turnCancelled"));
  },
};

/** Each is the kind of its element, and its text. */
export const notesFor = (event) => [NOTES[event.type]?.(event)].filter(Boolean);

export const goalInWords = ({ text, until }) => [text, until && t("untilPasses", until)].filter(Boolean).join(t("comma"));

/** An option of a question about the model. */
export function modelAnswer(option, question) {
  if (option.startsWith("save:")) return t("switchAndSave", option.slice(5));
  return option.includes(":") ? t("switchTo", option) : t(option, question.model);
}
