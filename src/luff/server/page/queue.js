// The waiting messages, each with what it waits for.

import { call, path } from "./api.js";
import { $, complain, h, isComposing, reconcile, setText } from "./dom.js";
import { acknowledgement } from "./transcript.js";
import { t } from "./words.js";

export function renderQueue(session, state, pending, composer) {
  const messages = [...state.waiting.values(), ...pending];
  for (const row of $("#waiting").children) {
    const editor = $("textarea", row);
    if (editor && !editor.disabled && !messages.some(({ id }) => id === row.dataset.key)) rescue(editor, composer);
  }
  reconcile($("#waiting"), messages, (message) => makeRow(session, state, message.id, composer), (row, message) => {
    const isStored = state.waiting.has(message.id);
    row.dataset.when = message.when ?? "next";
    setText($(".text", row), message.text.slice(0, 500));
    setText($(".receipt", row), isStored ? state.waitsFor(message) : t(message.delayed ? "resending" : "sending"));
    setText($(".acknowledgement", row), message.note ?? (message.acknowledgement ? acknowledgement(message.acknowledgement) : ""));
    $(".actions", row).hidden = !isStored;
    for (const button of row.querySelectorAll(".actions :not(.promote)")) button.hidden = Boolean(message.landed);
    $(".promote", row).hidden = message.when === "now" || !state.turn;
  });
}

/** Put any edit that is under way into the composer. */
export function leaveQueue(composer) {
  for (const editor of $("#waiting").querySelectorAll("textarea")) {
    if (editor.value !== editor.defaultValue) composer.giveBack(editor.value, undefined, editor.dataset.to, Number(editor.dataset.asOf));
  }
  $("#waiting").replaceChildren();
}

function makeRow(session, state, id, composer) {
  const route = path("sessions", session, "messages", id);
  const act = (method, body) => (event) => {
    if (event.detail > 1) return; // By the second click of a double one, another message may be under the pointer.
    call(method, route, body).catch((error) => complain(error.message));
    composer.focus();
  };
  const row = h(
    "li",
    {},
    h("div.about", {}, h("p.text"), h("p.receipts", {}, h("span.receipt"), h("span.acknowledgement"))),
    h(
      "div.actions",
      {},
      h("button.promote", { onclick: act("PATCH", { when: "now" }), title: t("nowHelp") }, t("now")),
      h("button", { onclick: () => edit(row, route, state.waiting.get(id), state.seq, composer) }, t("edit")),
      h("button", { onclick: act("DELETE") }, t("withdraw")),
    ),
  );
  return row;
}

function edit(row, route, { text, to }, as_of, composer) {
  const close = () => {
    form.remove();
    composer.focus();
  };
  const save = async () => {
    editor.disabled = true;
    try {
      await call("PATCH", route, { text: editor.value, as_of });
      close();
    } catch (error) {
      editor.disabled = false;
      if (error.status === 409 || !row.isConnected) rescue(editor, composer);
      else complain(error.message);
    }
  };
  const onkeydown = (event) => {
    if (isComposing(event)) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      save();
    }
  };
  const editor = h("textarea", { defaultValue: text, rows: 2, "aria-label": t("edit"), onkeydown });
  const form = h("div.editor", {}, editor, h("button", { onclick: close }, t("back")), h("button.primary", { onclick: save }, t("save")));
  Object.assign(editor.dataset, { to: to ?? "", asOf: as_of });
  row.append(form);
  editor.focus();
  editor.selectionStart = text.length;
}

/** The message has gone while it was being edited. */
function rescue(editor, composer) {
  editor.parentElement.remove();
  if (editor.value === editor.defaultValue) return;
  composer.giveBack(editor.value, undefined, editor.dataset.to, Number(editor.dataset.asOf));
  composer.focus();
  complain(t("tooLate"));
}
