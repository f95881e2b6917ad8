// The dialog of a session's rules: its pins and forbids, and what runs unasked.

import { path } from "./api.js";
import { Dialog, lineForm } from "./dialog.js";
import { $, button, complain, fill, h, harmless, setText } from "./dom.js";
import { t } from "./words.js";

export async function showRules(view) {
  const [orders, permissions, saved] = [h("ul.rows.standing"), h("ul.rows.allowed"), h("p.note.saved", { role: "status" })];
  const refresh = async () => {
    const [standing, allowed] = await Promise.all([view.ask("GET", "/standing"), view.ask("GET", "/permissions")]);
    const none = () => h("li.note", {}, t("noStanding"));
    fill(orders, standing.length ? standing.map(orderRow) : none());
    fill(permissions, allowed.length ? allowed.map(permissionRow) : none());
    if (!dialog.element.contains(document.activeElement)) $("input", dialog.element).focus();
  };
  const change = async (method, route, body) => {
    complain("");
    await view.ask(method, route, body);
    await refresh();
  };
  const orderRow = ({ id, kind, text }) => {
    const save = async () => setText(saved, t("savedIn", (await view.ask("POST", `/standing/${path(id)}/save`)).path));
    return h(
      "li",
      {},
      h("div", {}, h("b", {}, t(`standing_${kind}`)), " ", h(kind === "forbid" ? "code" : "q", {}, harmless(text.slice(0, 300)))),
      button("button", t("saveToProject"), save),
      button("button", t("lift"), () => change("DELETE", `/standing/${path(id)}`)),
    );
  };
  const permissionRow = ({ rule, scope, meaning }) =>
    h(
      "li",
      {},
      h("div", {}, h("code", {}, harmless(meaning || rule)), h("p.note", {}, t(`scope_${scope}`))),
      button("button", t("revoke"), () => change("POST", "/permissions/revoke", { rule })),
    );
  const adding = (route) => async (input) => {
    await change("POST", route, { rule: input.value });
    input.value = "";
  };
  const dialog = new Dialog(
    "rules",
    t("standing"),
    h("h3", {}, t("standingOrders")),
    h("p.note", {}, t("standingHelp")),
    orders,
    lineForm(t("whatToForbid"), "tests/", t("forbid"), adding("/standing")),
    saved,
    h("h3", {}, t("runsUnasked")),
    permissions,
    lineForm(t("allowRule"), "shell(pytest *)", t("allow"), adding("/permissions")),
  );
  await refresh();
}
