// A unified diff, with its line numbers.

import { h, harmless } from "./dom.js";
import { t } from "./words.js";

const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

/** Each line has its `number` in the new file or, if it was removed, in the old one. */
function linesOf(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  let [before, after] = [0, 0];
  return lines.slice(lines[0].startsWith("--- ") ? 2 : 0).map((line) => {
    const kind = KINDS[line[0]] ?? "kept";
    const start = line.match(/^@@ -(\d+)(?:,\d+)? \+(\d+)/);
    if (start) [before, after] = [Number(start[1]), Number(start[2])];
    const number = { hunk: null, removed: before }[kind];
    const shown = { text: line.replace(/\r$/, ""), kind, number: number === undefined ? after : number };
    if (kind === "removed" || kind === "kept") before++;
    if (kind === "added" || kind === "kept") after++;
    return shown;
  });
}

/** `gutter` makes what stands before a line. By default that is its number. */
export function diff(text, gutter = ({ number }) => h("span.number", { "data-number": number ?? "" })) {
  const element = h("div.diff", { tabIndex: 0 });
  for (const line of linesOf(text)) element.append(h(`div.row.${line.kind}`, {}, gutter(line), h("code", {}, harmless(line.text))));
  return element;
}

export const sizeOf = ({ added, removed }) => h("span.size", {}, h("span.plus", {}, `+${added}`), " ", h("span.minus", {}, `−${removed}`));

export const headingOf = (file) => [
  h("code", {}, harmless(file.path)),
  file.status !== "changed" && h("span.tag", {}, t(`file_${file.status}`)),
  sizeOf(file),
];
