// The list of sessions, from every face: those that need the user, those at work, and then the rest by date.

import { call, path, query } from "./api.js";
import { $, h, harmless, reconcile, roving, setText } from "./dom.js";
import { dateAndTime, day, language, shortTime, t } from "./words.js";

const PAGE = 50;
const GROUPS = { asking: "needYou", interrupted: "needYou", running: "atWork", paused: "atWork", unsent: "unsent" };

export class Sidebar {
  #sessions = [];
  #limit = PAGE;
  #asked = 0;
  #settleFocus = roving($("#sessions"), "a");

  constructor(app) {
    this.app = app;
    $("#menu").onclick = () => {
      this.#openDrawer(true);
      $("#new").focus();
    };
    $("#scrim").onclick = () => this.#openDrawer(false);
    $("#sidebar").onclick = ({ target }) => target.closest("a") && this.#openDrawer(false);
    $("#sidebar").onkeydown = ({ key }) => {
      if (key !== "Escape") return;
      this.#openDrawer(false);
      app.composer.focus();
    };
    $("#search").oninput = () => {
      this.#limit = PAGE;
      this.refresh();
    };
    $("#search").onkeydown = (event) => {
      if (!["ArrowDown", "Enter"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      $("#sessions a")?.focus();
    };
    $("#more-sessions").onclick = async () => {
      const known = this.#sessions.length;
      this.#limit += 2 * PAGE;
      await this.refresh();
      $("#sessions").querySelectorAll("a")[known]?.focus();
    };
    addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey) || event.key !== "k" || $("dialog[open]")) return;
      event.preventDefault();
      this.search();
    });
    setUpPreferences();
  }

  search() {
    this.#openDrawer(true);
    $("#search").select();
    $("#search").focus();
  }

  async refresh() {
    const asked = ++this.#asked;
    const wanted = { order: "urgent", search: $("#search").value, limit: Math.min(this.#limit + 1, 10_000) };
    const found = await call("GET", `sessions${query(wanted)}`).catch(() => null);
    if (!found || asked !== this.#asked) return;
    this.#sessions = found.slice(0, this.#limit);
    $("#more-sessions").hidden = found.length <= this.#limit;
    $("#no-sessions").hidden = found.length > 0 || !wanted.search;
    this.render();
  }

  render() {
    const rows = [];
    let group = null;
    for (const session of [...this.#unsent, ...this.#sessions]) {
      const heading = GROUPS[session.status] ? t(GROUPS[session.status]) : day(session.updated);
      if (heading !== group) rows.push({ id: `heading ${heading} ${session.id}`, heading });
      group = heading;
      rows.push(session);
    }
    reconcile($("#sessions"), rows, makeRow, (row, session) => session.heading || this.#drawRow(row, session));
    this.#settleFocus();
  }

  /** Sessions that were begun while the server could not be reached. */
  get #unsent() {
    const { outbox } = this.app;
    const creations = outbox.entries.filter(({ kind, session }) => kind === "create" && !this.#sessions.some(({ id }) => id === session));
    return creations.map(({ session, written }) => ({
      id: session,
      status: "unsent",
      title: outbox.pending("message", session)[0]?.text.slice(0, 200),
      updated: written / 1000,
      workspace: this.app.setup.workspace,
    }));
  }

  #drawRow(row, session) {
    const { id, title, status, activity, worktree, updated } = session;
    const workspace = worktree?.project ?? session.workspace;
    const isElsewhere = workspace !== this.app.setup.workspace;
    const about = [
      status === "asking" ? harmless(activity) : status !== "completed" && t(status),
      status !== "unsent" && this.app.outbox.isDelayed && this.app.outbox.pending("message", id).length && t("unsent"),
      isElsewhere && workspace.split(/[\\/]/).at(-1),
      worktree && t("hasWorktree"),
      session.agent,
      session.owner === "terminal" && t("terminal"),
    ];
    row.dataset.status = status;
    $("a", row).ariaCurrent = id === this.app.view.id ? "page" : null;
    $("a", row).title = [title, workspace, dateAndTime(updated)].join("\n");
    setText($(".title", row), title || t("newSession"));
    setText($(".about", row), about.filter(Boolean).join(" · "));
    setText($("time", row), shortTime(updated));
  }

  /** On a narrow screen the list is a drawer, and what lies under it is out of reach. */
  #openDrawer(isOpen) {
    const isDrawer = isOpen && $("#menu").checkVisibility();
    $("#app").classList.toggle("drawer", isDrawer);
    $("#menu").ariaExpanded = isDrawer;
    $("#main").inert = isDrawer;
  }
}

function makeRow({ id, heading }) {
  if (heading) return h("li.heading", {}, heading);
  return h("li", {}, h("a", { href: `#session=${path(id)}` }, h("span.title"), h("time"), h("span.about")));
}

function setUpPreferences() {
  $("#language").value = language;
  $("#language").onchange = ({ target }) => {
    localStorage.setItem("luff.language", target.value);
    location.reload();
  };
  $("#theme").value = document.documentElement.dataset.theme;
  $("#theme").onchange = ({ target }) => {
    document.documentElement.dataset.theme = target.value;
    localStorage.setItem("luff.theme", target.value);
  };
}
