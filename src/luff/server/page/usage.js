// What a session has used, and what fills its model's window.

import { call, path } from "./api.js";
import { Dialog } from "./dialog.js";
import { h } from "./dom.js";
import { serverLabel, t } from "./words.js";

const percent = (part, whole) => `${Math.round((100 * part) / Math.max(whole, 1))}%`;
const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 3 : 2)}`;

export const meters = ({ tokens, window, usage }) =>
  [t("contextUsed", percent(tokens, window)), usage.cost > 0 && dollars(usage.cost)].filter(Boolean).join(" · ");

export async function showUsage(view) {
  const { tokens, window, usage } = view.info;
  const { input_tokens = 0, output_tokens = 0, cache_read_tokens = 0, cost } = usage;
  const { parts, refreshes } = await call("GET", path("page", "sessions", view.id, "context"));
  const list = (rows) => h("dl.figures", {}, rows.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
  const dialog = new Dialog(
    "usage",
    t("usage"),
    list([
      [t("inputTokens"), input_tokens.toLocaleString()],
      [t("fromCache"), percent(cache_read_tokens, input_tokens)],
      [t("outputTokens"), output_tokens.toLocaleString()],
      refreshes > 0 && [t("cacheRefreshes"), refreshes.toLocaleString()],
      [t("cost"), cost == null ? t("priceUnknown") : dollars(cost)],
    ]),
    h("h3", {}, t("windowHolds", tokens.toLocaleString(), window.toLocaleString())),
    h("meter", { value: tokens, max: window, "aria-label": t("contextUsed", percent(tokens, window)) }),
    list(parts.map(([name, size]) => [serverLabel(name) ?? name, size.toLocaleString()])),
  );
  dialog.offer(dialog.action("button", t("compact"), () => view.ask("POST", "/compact")));
}
