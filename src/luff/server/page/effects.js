// What a steer did, in a sentence.

import { describe } from "./calls.js";
import { t } from "./words.js";

const NAMED = 2; // With more calls than this, they are only counted.

/** `calls` has the event of each call that was held or moved to the background. */
export function effectInWords(effect, calls) {
  const clause = (key) => {
    const shown = effect[key].map((id) => calls.get(id)).filter((event) => event && !event.label.has_own_events);
    if (!shown.length) return null;
    return shown.length > NAMED ? t(`effect_${key}_many`, shown.length) : t(`effect_${key}`, shown.map(named).join(t("and")));
  };
  return ["dropped", "released", "stopped"].map(clause).filter(Boolean).join(t("comma"));
}

function named(event) {
  const { verb, subject } = describe(event);
  const short = subject.length > 40 ? `${subject.slice(0, 39)}…` : subject;
  if (event.label.kind === "edit") return t("theEditTo", short);
  return event.label.kind === "command" ? `“${short}”` : `${verb} ${short}`;
}
