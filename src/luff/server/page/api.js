// The server's API. The token goes in a header, never in a cookie or an address.

import { t } from "./words.js";

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem("luff.token"),
  set: (value) => localStorage.setItem("luff.token", value),
};

export const path = (...parts) => parts.map(encodeURIComponent).join("/");

/** A query string, without the values that are null or undefined. */
export const query = (values) => `?${new URLSearchParams(Object.entries(values).filter(([, value]) => value != null))}`;

/** Throws a `Refusal` if the server says no, and another error if it cannot be reached. */
export async function call(method, route, body, seconds = 30) {
  const response = await request(route, { method, body: body && JSON.stringify(body), signal: AbortSignal.timeout(seconds * 1000) });
  return response.status === 204 ? null : response.json();
}

/** For a last word as the tab closes. */
export function farewell(route, body) {
  request(route, { method: "POST", body: JSON.stringify(body), keepalive: true }).catch(() => {});
}

export async function download(route, name) {
  const href = URL.createObjectURL(await (await request(route, {})).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function request(route, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const response = await fetch(`api/v1/${route}`, { ...options, headers, credentials: "omit" }).catch(() => null);
  if (!response) throw new Error(t("unreachable"));
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  const { detail } = await response.json().catch(() => ({}));
  // With no explanation it is a proxy that answers, and the server itself may be back soon.
  const mayPass = !detail && (response.status >= 500 || [408, 429].includes(response.status));
  throw mayPass ? new Error(t("unreachable")) : new Refusal(response.status, detail ?? `HTTP ${response.status}`);
}
