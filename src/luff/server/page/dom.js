// Building elements. A string child is always text; only `trusted` takes markup, and only the server's.

import { t } from "./words.js";

export const $ = (selector, within = document) => within.querySelector(selector);

/** `name` is a tag with any classes, such as "p.note". A child that is false, null or empty is left out. */
export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (tag === "button") element.type = "button";
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(Boolean));
}

/** One of the symbols in index.html. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.ariaHidden = true;
  svg.append(use);
  return svg;
}

export const iconButton = (name, label, onclick) => h("button.icon", { onclick, title: label, "aria-label": label }, icon(name));

/** The second click of a double one is ignored, since something else may be under the pointer by then. */
export function button(kind, label, act, properties = {}) {
  const onclick = (event) => event.detail <= 1 && reporting(() => act(event));
  return h(kind, { onclick, ...properties }, label);
}

export function trusted(element, html) {
  element.innerHTML = html;
  for (const block of element.querySelectorAll("pre, table")) block.tabIndex = 0; // They scroll.
  for (const block of element.querySelectorAll("pre")) {
    const frame = h("div.copyable");
    block.replaceWith(frame);
    frame.append(block, copyButton(() => block.textContent.replace(/\n$/, "")));
  }
  return element;
}

/** Text that is shown as it is, with a button that copies it. */
export const block = (text) => h("div.copyable", {}, h("pre", { tabIndex: 0 }, harmless(text)), copyButton(() => text));

export function copyButton(text, label = t("copy")) {
  const element = iconButton("copy", label, async () => {
    await reporting(() => copy(text()));
    fill(element, icon("check"));
    setTimeout(() => fill(element, icon("copy")), 1500);
  });
  element.classList.add("copy");
  return element;
}

export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Over plain HTTP from another machine, there is only the old way.
    const put = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", put, { once: true });
    document.execCommand("copy");
  }
  announce(t("copied"));
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

/** Make `list` hold one element for each item, keeping those that are there, so that focus and typing survive. */
export function reconcile(list, items, make, update = () => {}) {
  const existing = new Map([...list.children].map((child) => [child.dataset.key, child]));
  const wanted = new Set(items.map((item) => String(item.id)));
  const focused = list.contains(document.activeElement) ? document.activeElement : null;
  for (const [key, child] of existing) if (!wanted.has(key)) child.remove();
  items.forEach((item, index) => {
    const child = existing.get(String(item.id)) ?? make(item);
    child.dataset.key = item.id;
    if (list.children[index] !== child) list.insertBefore(child, list.children[index] ?? null);
    update(child, item);
  });
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** Make a long list one stop for Tab. The arrow keys, Home and End move among the elements that `selector` matches. */
export function roving(list, selector) {
  const all = () => [...list.querySelectorAll(selector)];
  const setStop = (stop) => all().forEach((each) => (each.tabIndex = each === stop ? 0 : -1));
  list.addEventListener("focusin", ({ target }) => target.matches(selector) && setStop(target));
  list.addEventListener("keydown", (event) => {
    if (!event.target.matches(selector) || event.altKey || event.ctrlKey || event.metaKey) return;
    const shown = all().filter((each) => each.checkVisibility());
    const index = shown.indexOf(event.target);
    const next = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: shown.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    shown[next]?.focus();
  });
  /** To be called after the list has changed. */
  return () => setStop(all().find((each) => each === document.activeElement) ?? $("[aria-current]", list) ?? all()[0]);
}

/** Safari ends a composition before it sends that Enter, which then has only its key code to show for it. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** A key handler for a small editor: Enter accepts, and Escape gives up. */
export const editorKeys = (accept, giveUp) => (event) => {
  const act = isComposing(event) || event.shiftKey ? null : { Enter: accept, Escape: giveUp }[event.key];
  if (!act) return;
  event.preventDefault();
  event.stopPropagation();
  reporting(act);
};

/** Characters that would reorder or hide the text of a command, spelled out. */
export const harmless = (text) =>
  text.replace(
    /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const announce = (text) => setText($("#announcer"), text);

/** In the open dialog if there is one, and otherwise above the composer. */
export const complain = (text) => setText($("dialog[open] > .error") ?? $("#problem p"), text);

export async function reporting(work) {
  try {
    return await work();
  } catch (error) {
    complain(error.message);
  }
}
