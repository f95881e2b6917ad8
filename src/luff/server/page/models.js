// The dialog that chooses a model, with how each is doing.

import { call, query } from "./api.js";
import { Dialog, lineForm } from "./dialog.js";
import { button, fill, h } from "./dom.js";
import { dateAndTime, t } from "./words.js";

/** With a `name` that Luff knows, it chooses that, and shows nothing. */
export async function showModels(app, name) {
  const { info } = app.view;
  const doubtOf = (model) => call("GET", `page/models/doubt${query({ name: model, session: info?.id })}`);
  const firstDoubt = name && (await doubtOf(name));
  if (name && !firstDoubt) return app.composer.choose({ model: name });

  const current = app.composer.settings.model ?? info?.model;
  const [list, question] = [h("ul.rows"), h("div.doubt", { role: "status" })];
  const use = (model) => {
    app.composer.choose({ model });
    dialog.close();
  };
  const ask = (model, { unknown, closest }) => {
    const instead = closest && button("button.primary", t("useModel", closest), () => use(model.replace(unknown, closest)));
    fill(question, h("p", {}, t("unknownModel", unknown)), h("div.actions", {}, instead, button("button", t("useAnyway"), () => use(model))));
  };
  const submit = async ({ value }) => {
    const doubt = await doubtOf(value);
    if (doubt) ask(value.trim(), doubt);
    else use(value.trim());
  };
  const row = ({ model, trouble, until, help }) => {
    const state = [trouble, until && t("notUntil", dateAndTime(until))].filter(Boolean).join(" ");
    const choice = model === current ? h("span.note", {}, t("inUse")) : button("button", t("use"), () => use(model), { "aria-label": t("useModel", model) });
    return h("li", {}, h("div", {}, h("code", {}, model), state && h("p.ill", {}, state), help && h("p.note", {}, help)), choice);
  };
  const refresh = async () => {
    const offers = await call("GET", `page/models${query({ session: info?.id })}`);
    fill(list, [...offers, { model: "auto", help: t("autoHelp") }].map(row));
  };

  const why = info?.model_picked && info.model_reason && h("p.note", {}, t("routed", info.model, info.model_reason));
  const dialog = new Dialog("models", t("models"), why, list, lineForm(t("anotherModel"), t("anotherModel"), t("use"), submit), question);
  dialog.offer(button("button", t("resetHealth"), () => call("POST", "models/reset").then(refresh)));
  if (firstDoubt) ask(name, firstDoubt);
  await refresh();
}
