// The server's API. The token goes in a header, never in a cookie or an address.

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

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export const path = (...parts) => parts.map(encodeURIComponent).join("/");

/** Throws a `Refusal` if the server says no, and something else if it cannot be reached. */
export async function call(method, route, body, seconds = 30) {
  const response = await request(route, {
    method,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(seconds * 1000),
  });
  return response.status === 204 ? null : response.json();
}

/** Give `onEvents` every event of a session exactly once, through any number of broken connections. */
export async function follow(session, signal, onEvents, onConnected) {
  for (let last = 0, failures = 0; !signal.aborted; await pause(Math.min(0.25 * 2 ** failures++, 5))) {
    const silence = new AbortController();
    let timer;
    try {
      const response = await request(`${path("sessions", session)}/events?html=true`, {
        headers: { "Last-Event-ID": last },
        signal: AbortSignal.any([signal, silence.signal]),
      });
      failures = 0;
      onConnected(true);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = ""; ; ) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), 40_000); // Two heartbeats have been missed.
        const { value, done } = await reader.read();
        if (done) break;
        const lines = (rest + value).split("\n");
        rest = lines.pop();
        const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
        last = events.at(-1)?.seq ?? last;
        if (events.length) onEvents(events);
      }
    } catch (error) {
      if (error.status < 500) throw error;
    } finally {
      clearTimeout(timer);
      silence.abort();
    }
    if (!signal.aborted) onConnected(false);
  }
}

async function request(route, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json", ...options.headers };
  const response = await fetch(`api/v1/${route}`, { ...options, headers, credentials: "omit" });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  const { detail } = await response.json().catch(() => ({}));
  // With no explanation it is a proxy that answers, and the server itself may be back soon.
  const mayPass = !detail && (response.status >= 500 || [408, 429].includes(response.status));
  throw mayPass ? new Error(`HTTP ${response.status}`) : new Refusal(response.status, detail ?? `HTTP ${response.status}`);
}
