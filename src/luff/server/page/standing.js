// The dialog of pins and forbids.

import { call, path } from "./api.js";
import { $, h, harmless, setText } from "./dom.js";
import { t } from "./words.js";

export async function showStanding(session) {
  const [dialog, route] = [$("#standing"), path("sessions", session, "standing")];
  const input = $("input", dialog);
  const act = async (work) => {
    setText($(".error", dialog), "");
    setText($(".saved", dialog), "");
    try {
      await work();
      const orders = await call("GET", route);
      $("ul", dialog).replaceChildren(...(orders.length ? orders.map(row) : [h("li", {}, t("noStanding"))]));
    } catch (error) {
      setText($(".error", dialog), error.message);
    }
  };
  const row = ({ id, kind, text }) => {
    const save = async () => setText($(".saved", dialog), t("savedIn", (await call("POST", `${route}/${path(id)}/save`)).path));
    return h(
      "li",
      {},
      h("p", {}, h("b", {}, t(`standing_${kind}`)), " ", h(kind === "forbid" ? "code" : "q", {}, harmless(text.slice(0, 300)))),
      h("button", { onclick: () => act(save) }, t("saveToProject")),
      h("button", { onclick: () => act(() => call("DELETE", `${route}/${path(id)}`)) }, t("lift")),
    );
  };
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    act(() => call("POST", route, { rule: input.value }).then(() => (input.value = "")));
  };
  $(".close", dialog).onclick = () => dialog.close();
  await act(() => {});
  dialog.showModal();
}
