// The open question. Only its buttons answer it.

import { call, path } from "./api.js";
import { $, complain, diff, h, harmless, reconcile } from "./dom.js";
import { t } from "./words.js";

export function renderQuestion(session, state, composer) {
  reconcile($("#question"), [...state.questions.values()], (question) => card(session, question, composer), () => {});
}

function card(session, question, composer) {
  let editor;
  const answer = (option) => (event) => {
    if (event.detail > 1) return; // The second click of a double one may land on the next question.
    const route = path("sessions", session, "questions", question.id);
    call("POST", route, { answer: option, reason: editor?.value }).catch((error) => complain(error.message));
    composer.focus();
  };
  const offered = question.options.filter((option) => question.kind !== "plan" || option !== "revise");
  const buttons = offered.map((option, index) =>
    h(index ? "button" : "button.primary", { onclick: answer(option) }, label(option, question)),
  );
  const edit = ({ target }) => {
    editor = h("textarea", { value: question.text, rows: 8, "aria-label": t("plan") });
    target.parentElement.before(editor);
    target.remove();
    editor.focus();
  };
  if (question.kind === "plan") buttons.splice(1, 0, h("button", { onclick: edit }, t("edit")));
  const [heading, body] = content(question);
  const reason = question.reason && h("p", {}, harmless(question.reason));
  const scope = question.scope && h("p.note", {}, t("alwaysCovers", harmless(question.scope)));
  return h("section.question", { "aria-label": heading }, h("h2", {}, question.agent && h("span.who", {}, question.agent), heading), reason, body, scope, h("div.actions", {}, buttons));
}

function content({ kind, heading, preview, mode }) {
  const [first, ...lines] = heading.split("\n");
  if (kind === "plan") return [mode ? t("goAheadIn", mode) : t("goAhead"), h("p.note", {}, t("sendBack"))];
  if (kind === "agent") return [heading, h("p.note", {}, t("orWrite"))];
  if (kind === "model") return [first, lines.map((line) => h("p", {}, line))];
  if (!preview) return [harmless(heading), null];
  if (preview.kind === "diff") return [t("change", harmless(preview.path)), diff(preview.text)];
  const count = preview.text.split("\n").length;
  const command = count > 1 ? t("runLines", count) : t("runCommand");
  return [preview.kind === "command" ? command : harmless(heading), verbatim(preview.text)];
}

/** Long runs of blanks are shortened, so that they cannot push the end of a command out of sight. */
const verbatim = (text) => h("pre", { tabIndex: 0 }, harmless(text).replace(/\s{40,}|(\n\s*){4,}/g, " […] "));

function label(option, question) {
  if (question.kind === "agent") return option;
  if (question.kind === "plan") return t(`plan_${option}`);
  if (option.startsWith("save:")) return t("switchAndSave", option.slice(5));
  return option.includes(":") ? t("switchTo", option) : t(option, question.model);
}
