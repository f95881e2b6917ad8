// Slash commands: the page's own, those that the server says every face has, and prompt files and skills.

import { call, path, query } from "./api.js";
import { Dialog } from "./dialog.js";
import { $, copy, h } from "./dom.js";
import { showModels } from "./models.js";
import { showRedo, showUndo } from "./past.js";
import { showRules } from "./rules.js";
import { showUsage } from "./usage.js";
import { t, translates } from "./words.js";
import { showWorktree } from "./worktree.js";

const ONLY_IN_TERMINAL = ["settings", "setup", "mcp", "detach", "quit"];
const LIMITS = ["steps", "time", "tokens", "cost"];
const KEYS = [
  ["Enter", "key_send"],
  ["Ctrl+Enter", "nowHelp"],
  ["Alt+Enter", "laterHelp"],
  ["Shift+Enter", "key_newLine"],
  ["Alt+Y, Alt+N", "key_answer"],
  ["Ctrl+K", "searchSessions"],
  ["@", "key_path"],
];

function focusOn(element, otherwise) {
  if (!element) throw new Error(t(otherwise));
  element.focus();
}

// Each takes the app, what follows its name, and the draft's `as_of`.
// One that returns an object has it sent, with the rest of the draft.
const ANY_TIME = {
  "/help": (app) => void showHelp(app),
  "/new": (app) => app.go(null),
  "/sessions": (app) => app.sidebar.search(),
  "/resume [ID]": (app, id) => (id ? app.go(id) : app.sidebar.search()),
  "/model [NAME]": (app, name) => showModels(app, name),
  "/effort [LEVEL]": (app, effort) => {
    if (!effort) return $("#effort").focus();
    if (![...app.setup.efforts, "default"].includes(effort)) throw new Error(t("chooseFrom", app.setup.efforts.join(", ")));
    app.composer.choose({ effort });
  },
  "/plan [TASK]": (app, text) => {
    app.composer.choose({ approval_mode: "plan" });
    return text ? { text } : undefined;
  },
  "/goal [TEXT|off]": async (app, goal) => {
    if (goal && goal !== "off") return { text: goal, goal };
    if (goal && app.view.info) await app.view.ask("DELETE", "/goal");
    else app.composer.options.show(true);
  },
  "/until COMMAND": (app, until) => ({ text: t("makePass", until), until }),
  "/budget [LIMIT AMOUNT]": (app, text) => {
    const [name, amount] = text.split(/\s+/);
    if (!text) return app.composer.options.show(true);
    if (!LIMITS.includes(name) || !(amount === "off" || Number(amount) > 0)) throw new Error(t("writeAs", `/budget ${LIMITS.join("|")} AMOUNT|off`));
    app.composer.choose({ budget: { ...app.composer.settings.budget, [name]: amount === "off" ? null : Number(amount) } });
  },
  "/sandbox": (app) => app.composer.choose({ sandbox: true }),
  "/worktree [new]": (app, which) => {
    if (app.view.info && which !== "new") return showWorktree(app.view);
    if (app.view.id) app.go(null);
    app.composer.choose({ worktree: true });
  },
  "/skills": async (app) => void new Dialog("help", t("prompts"), table(await app.slash.prompts())),
};

const IN_A_SESSION = {
  "/btw QUESTION": (app, text) => app.view.askAside(text),
  "/to AGENT TEXT": (app, given) => {
    const [, to, text] = given.match(/^(\S+)\s+(.+)/s) ?? [];
    if (!to) throw new Error(t("writeAs", "/to AGENT TEXT"));
    return { to, text };
  },
  "/deny [REASON]": async ({ view }, reason) => {
    const question = view.live.questions.find(({ kind }) => ["approval", "plan"].includes(kind));
    if (!question) throw new Error(t("noQuestion"));
    await view.ask("POST", `/questions/${path(question.id)}`, { answer: question.kind === "plan" ? "revise" : "deny", reason: reason || null });
  },
  "/answer TEXT": async ({ view }, answer, asOf) => {
    const [question] = view.live.questions;
    if (question?.kind !== "agent") throw new Error(t(question ? "takesAChoice" : "noQuestion"));
    if (asOf < question.seq) throw new Error(t("askedSince"));
    await view.ask("POST", `/questions/${path(question.id)}`, { answer });
  },
  "/stop": (app) => app.stop(),
  "/queue": () => focusOn($("#waiting button:enabled"), "noneWaiting"),
  "/jobs": () => focusOn($("#jobs :is(input, button)"), "noJobs"),
  "/agents": () => focusOn($("#to:not([hidden])"), "noSubagents"),
  "/standing": (app) => showRules(app.view),
  "/permissions": (app) => showRules(app.view),
  "/diff [turn]": (app, scope) => app.showChanges(scope === "turn"),
  "/timeline": (app) => app.pane.show("timeline"),
  "/undo": (app) => showUndo(app.view.id),
  "/redo": (app) => showRedo(app.view.id),
  "/rewind [TEXT]": (app, text) => app.rewind({ text }),
  "/fork": (app) => app.rewind({ isFork: true }),
  "/stats": (app) => showUsage(app.view),
  "/context": (app) => showUsage(app.view),
  "/copy": (app) => copy(app.view.transcript.lastAnswer),
};

function command(usage, run, needsSession, summary) {
  const name = usage.split(" ")[0].slice(1);
  return { name, usage, run, needsSession, summary: translates(`slash_${name}`) ? t(`slash_${name}`) : summary };
}

function shared({ usage, summary, sends, method, path: route, field, fields }) {
  const run = async (app, text) => {
    if (sends) return { ...fields, text };
    if (route === "/resume" && app.view.live.limit) return $("#question input").focus();
    const isInRoute = route.includes(`{${field}}`);
    const body = { ...fields, ...(field && text && !isInRoute && { [field]: text }) };
    await app.view.ask(method, route.replace(`{${field}}`, path(text)), body);
  };
  return command(usage, run, !sends, summary);
}

export class SlashCommands {
  #prompts = null;

  constructor(app) {
    this.app = app;
    this.builtIn = [
      ...Object.entries(ANY_TIME).map(([usage, run]) => command(usage, run, false)),
      ...Object.entries(IN_A_SESSION).map(([usage, run]) => command(usage, run, true)),
      ...app.setup.commands.map(shared),
    ];
  }

  /** They are read again for each session, and after a while. */
  async prompts() {
    const session = this.app.view.info?.id;
    if (!this.#prompts || this.#prompts.session !== session || Date.now() > this.#prompts.until) {
      this.#prompts = { session, until: Date.now() + 10_000, listed: call("GET", `page/prompts${query({ session })}`).catch(() => []) };
    }
    const listed = await this.#prompts.listed;
    return listed.map(({ name, hint, description }) => ({ name, usage: `/${name} ${hint}`.trim(), summary: description }));
  }

  async all() {
    const prompts = await this.prompts();
    return [...this.builtIn, ...prompts.filter(({ name }) => !this.builtIn.some((each) => each.name === name))];
  }

  /** What carries out that text, or null if it is a message. The server expands prompt files and skills. */
  find(text) {
    const [, name, given = ""] = text.trimEnd().match(/^\/([a-z][\w:-]*)(?:\s+(.*))?$/s) ?? [];
    if (!name) return null;
    return async (asOf) => {
      const found = this.builtIn.find((each) => each.name === name);
      if (!found) return this.#asPrompt(name, text);
      if (found.needsSession && !this.app.view.info) throw new Error(t("needsSession", name));
      if (/^\S+ [A-Z]/.test(found.usage) && !given) throw new Error(t("writeAs", found.usage));
      return found.run(this.app, given, asOf);
    };
  }

  async #asPrompt(name, text) {
    const isKnown = (await this.prompts()).some((each) => each.name === name);
    if (isKnown || !this.app.connection.isConnected) return { text };
    throw new Error(t(ONLY_IN_TERMINAL.includes(name) ? "onlyInTerminal" : "noSuchCommand", name));
  }
}

const table = (rows) => h("dl", { tabIndex: 0 }, rows.map(({ usage, summary }) => [h("dt", {}, h("code", {}, usage)), h("dd", {}, summary)]));

export async function showHelp(app) {
  const keys = KEYS.map(([usage, word]) => ({ usage, summary: t(word) }));
  new Dialog("help", t("help"), table([...keys, ...(await app.slash.all())]));
}
