// What the session waits for the user to decide. It is always in view, and no typing in the composer answers it.

import { call, path } from "./api.js";
import { checkbox, Dialog, labelled } from "./dialog.js";
import { diff } from "./diffs.js";
import { $, button, editorKeys, fill, h, harmless, iconButton, reconcile, setText, trusted } from "./dom.js";
import { modelAnswer } from "./notes.js";
import { serverLabel, t } from "./words.js";

const CHORDS = { KeyY: "Alt+Y", KeyN: "Alt+N" };

/** What "always" covers is a phrase, or else the rules themselves. */
const covered = (scope) => (serverLabel(scope) ? h("span", {}, serverLabel(scope)) : h("code", {}, harmless(scope)));

export function setUpQuestions() {
  addEventListener("keydown", (event) => {
    const isChord = event.altKey && !event.ctrlKey && !event.metaKey && CHORDS[event.code] && !$("dialog[open]");
    const target = isChord && $(`#question [aria-keyshortcuts="${CHORDS[event.code]}"]`);
    if (!target) return;
    event.preventDefault();
    if (!event.repeat) target.click();
  });
}

/** Of several questions, the oldest is shown. */
export function renderQuestion(app) {
  const { questions, plan_awaits, limit } = app.view.live;
  const cards = [
    ...questions.map((question) => ({ id: question.id, make: () => new Question(app, question).card() })),
    limit && { id: `limit ${limit.id}`, make: () => limitCard(app, limit) },
    plan_awaits && { id: "plan", make: () => waitingPlanCard(app) },
  ];
  const count = (element) => setText($(".count", element), questions.length > 1 ? t("moreQuestions", questions.length - 1) : "");
  reconcile($("#question"), cards.filter(Boolean).slice(0, 1), ({ make }) => make(), count);
}

function card({ heading, agent, tool, body, footer }) {
  const title = h("h2", {}, agent && h("span.who", {}, agent), heading);
  const content = [body].flat().filter(Boolean);
  const scrolling = content.length > 0 && h("div.content", { tabIndex: 0 }, content);
  return h("section.question", { "aria-label": heading }, h("div.head", {}, title, h("span.count"), tool), scrolling, footer);
}

const actions = (...buttons) => h("div.actions", {}, ...buttons);

class Question {
  constructor(app, question) {
    Object.assign(this, { app, question, view: app.view });
  }

  card() {
    const parts = { approval: () => this.#approval(), plan: () => this.#plan(), agent: () => this.#own(), model: () => this.#model() };
    return card({ agent: this.question.agent, ...parts[this.question.kind]() });
  }

  /** Whoever answers means the call to run, whatever is in their draft. */
  async #answer(answer, reason) {
    this.app.typing.letGo();
    this.app.composer.focus();
    await this.view.ask("POST", `/questions/${path(this.question.id)}`, { answer, reason: reason?.trim() ? reason : null });
  }

  #option(kind, label, answer) {
    return button(kind, label, () => this.#answer(answer));
  }

  #approval() {
    const { heading, preview, reason, scope, options, rules } = this.question;
    const title = titleOf(heading, preview);
    const shown = () => preview && (preview.kind === "diff" ? diff(preview.text) : verbatim(preview.text));
    const deny = () => this.#answer("deny", why.value);
    const why = h("input", { placeholder: t("whyNot"), "aria-label": t("whyNot"), onkeydown: editorKeys(deny) });
    const chord = (keys) => ({ "aria-keyshortcuts": keys, "data-keys": keys, title: keys });
    const always = options.includes("always") && this.#option("button", t("always"), "always");
    const otherRule = always && rules && button("button.quiet", t("editRule"), () => this.#editRules());
    return {
      heading: title,
      tool: preview && iconButton("expand", t("showLarger"), () => new Dialog("whole", title, shown())),
      body: shown(),
      footer: [
        reason && h("p.reason", {}, harmless(reason)),
        always && scope && h("p.scope", {}, t("alwaysCovers"), covered(scope), otherRule),
        actions(
          button("button.primary", t("allow"), () => this.#answer("allow"), chord("Alt+Y")),
          always,
          h("div.refusal", {}, why, button("button", t("deny"), deny, chord("Alt+N"))),
        ),
      ],
    };
  }

  #editRules() {
    const rules = h("textarea", { value: this.question.rules.join("\n"), rows: 3, spellcheck: false, autocapitalize: "off" });
    const inProject = h("input", { type: "checkbox" });
    const dialog = new Dialog("rule", t("always"), labelled(t("rulesOneALine"), rules), checkbox(t("keepInProject"), inProject));
    const keep = async () => {
      const body = { rules: rules.value.split("\n").filter((line) => line.trim()), in_project: inProject.checked };
      await call("POST", path("page", "sessions", this.view.id, "permissions"), body);
      await this.#answer("allow").catch((error) => {
        if (error.status !== 404) throw error; // The new rule may have settled it.
      });
    };
    dialog.offer(dialog.action("button.primary", t("saveAndAllow"), keep));
    dialog.closed.then(() => this.app.composer.focus());
  }

  #plan() {
    const { text, mode } = this.question;
    const editor = h("textarea", { value: text, rows: 10, hidden: true, "aria-label": t("plan") });
    const edit = ({ target }) => {
      editor.hidden = false;
      target.disabled = true;
      editor.focus();
    };
    const revise = () => this.#answer("revise", why.value);
    const why = h("input", { placeholder: t("whatShouldChange"), "aria-label": t("whatShouldChange"), onkeydown: editorKeys(revise) });
    return {
      heading: mode ? t("goAheadIn", t(`mode_${mode}`)) : t("goAhead"),
      footer: [
        editor,
        actions(
          button("button.primary", t("plan_approve"), () => this.#answer("approve", editor.hidden ? null : editor.value)),
          button("button", t("edit"), edit),
          this.#option("button", t("plan_later"), "later"),
          h("div.refusal", {}, why, button("button", t("sendBack"), revise)),
        ),
      ],
    };
  }

  #own() {
    const { html, options, server, default: leftOpen } = this.question;
    const choices = options.map((option) => this.#option("button", option, option));
    if (server) return this.#ofServer(choices);
    return {
      heading: t("luffAsks"),
      body: trusted(h("div.markdown"), html),
      footer: [actions(choices, this.#option("button.quiet", t("leaveToAgent"), leftOpen)), h("p.note", {}, t("orWrite"))],
    };
  }

  /** An MCP server's question is answered here alone, and is shown as the plain text that it is. */
  #ofServer(choices) {
    const { server, text } = this.question;
    const answer = () => input.value.trim() && this.#answer(input.value);
    const input = h("input", { placeholder: t("yourAnswer"), "aria-label": t("yourAnswer"), onkeydown: editorKeys(answer) });
    return {
      heading: t("serverAsks", server),
      body: h("p.text", {}, harmless(text)),
      footer: actions(choices, h("div.refusal", {}, input, button("button", t("answer"), answer))),
    };
  }

  #model() {
    const { heading, options, effects } = this.question;
    const [first, ...lines] = heading.split("\n");
    const choice = (option, index) =>
      button(index ? "button" : "button.primary", modelAnswer(option, this.question), () => this.#answer(option), { title: effects?.[option] ?? "" });
    return { heading: first, body: lines.map((line) => h("p", {}, line)), footer: actions(options.map(choice)) };
  }
}

function titleOf(heading, preview) {
  if (preview?.kind === "diff") return t("change", harmless(preview.path));
  if (preview?.kind !== "command") return harmless(heading);
  const count = preview.text.split("\n").length;
  return count > 1 ? t("runLines", count) : t("runCommand");
}

/** Long runs of blanks are shortened, so that they cannot push the end of a command out of sight. */
const verbatim = (text) => h("pre.verbatim", {}, harmless(text).replace(/\s{40,}|(\n\s*){4,}/g, " […] "));

/** The model takes the user's go-ahead as the approval. */
function waitingPlanCard(app) {
  const approve = () => app.send({ text: t("goAheadMessage"), as_of: app.view.shownSeq });
  const heading = t("goAheadIn", t(`mode_${app.view.live.after_plan}`));
  return card({ heading, footer: actions(button("button.primary", t("plan_approve"), approve), h("span.note", {}, t("orWriteChanges"))) });
}

/** The limit was a flag of another process. Nothing goes on until the user has said which holds here. */
function limitCard(app, { name, amount }) {
  const input = h("input", { type: "number", value: amount ?? "", min: name === "cost" ? 0.0001 : 1, step: name === "cost" ? "any" : 1, required: true });
  const goOn = (isLimited) => {
    if (isLimited && !input.reportValidity()) return;
    if (isLimited) app.composer.choose({ budget: { ...app.view.settings.budget, [name]: Number(input.value) } });
    fill(element, h("span.count"));
    element.hidden = true;
    if (!app.composer.submit()) app.outbox.add("resume", app.view.id);
  };
  input.onkeydown = editorKeys(() => goOn(true));
  const element = card({
    heading: t("whichLimit"),
    footer: [
      h("p.note", {}, t("limitWasAFlag")),
      actions(
        labelled(t(`limit_${name}`), input),
        button("button.primary", t("continueWithLimit"), () => goOn(true)),
        button("button", t("continueWithoutLimit"), () => goOn(false)),
      ),
    ],
  });
  element.classList.add("limit");
  return element;
}
