// What is chosen for a draft: the mode, the model and the effort; and, in a panel, a goal, limits and the like.

import { $, fill, h, reporting, setText, setValue } from "./dom.js";
import { showModels } from "./models.js";
import { meters, showUsage } from "./usage.js";
import { t } from "./words.js";

const LIMITS = ["steps", "time", "tokens", "cost"];
const field = (name) => $(`#options [name=${name}]`);

export class Options {
  constructor(app, composer) {
    Object.assign(this, { app, composer });
    const { modes, efforts, agents } = app.setup;
    const option = (value, text) => h("option", { value }, text);
    fill($("#mode"), ["plan", "default", "auto_edit", "yolo"].map((mode) => h("option", { value: mode, disabled: !modes.includes(mode) }, t(`mode_${mode}`))));
    fill($("#effort"), ["default", ...efforts].map((level) => option(level, t(`effort_${level}`))));
    fill(field("agent"), option("", t("defaultAgent")), agents.map(({ id, description }) => option(id, [id, description].filter(Boolean).join(": "))));

    $("#mode").onchange = ({ target }) => composer.choose({ approval_mode: target.value });
    $("#effort").onchange = ({ target }) => composer.choose({ effort: target.value });
    $("#model").onclick = () => reporting(() => showModels(app));
    $("#meters").onclick = () => reporting(() => showUsage(app.view));
    $("#show-options").onclick = () => this.show($("#options").hidden);
    $("#options").onkeydown = (event) => {
      if (event.key !== "Escape") return;
      this.show(false);
      composer.focus();
    };
    for (const name of ["goal", "until"]) field(name).oninput = ({ target }) => composer.change({ [name]: target.value });
    field("pin").onchange = ({ target }) => composer.change({ pin: target.checked });
    field("agent").onchange = ({ target }) => composer.choose({ agent: target.value || null });
    $("#in-worktree").onchange = ({ target }) => composer.choose({ worktree: target.checked });
    $("#in-worktree").parentElement.hidden = !app.setup.has_worktrees;
    field("sandbox").onchange = ({ target }) => composer.choose({ sandbox: target.checked });
    for (const name of LIMITS) {
      // Half of a number must not reach a running turn, so a limit is sent only once its field is left.
      field(name).oninput = () => composer.change({ settings: { ...composer.draft.settings, budget: this.#budget } });
      field(name).onchange = () => this.isValid && composer.choose({ budget: this.#budget });
    }
  }

  /** It shows the user what is wrong. */
  get isValid() {
    const wrong = LIMITS.map(field).find(({ validity }) => !validity.valid);
    if (wrong) this.show(true);
    return wrong?.reportValidity() ?? true;
  }

  show(isShown) {
    $("#options").hidden = !isShown;
    $("#show-options").ariaExpanded = isShown;
    if (isShown) field("goal").focus();
  }

  render(draft, settings) {
    const { id, info } = this.app.view;
    const budget = settings.budget ?? {};
    setValue($("#mode"), settings.approval_mode ?? this.app.setup.modes.at(-1));
    $("#mode").dataset.mode = $("#mode").value;
    setValue($("#effort"), settings.effort ?? "default");
    this.#renderModel(settings.model, info);
    setText($("#meters"), info ? meters(info) : "");
    $("#meters").hidden = !info;

    for (const name of ["goal", "until"]) setValue(field(name), draft[name]);
    for (const name of LIMITS) if (field(name) !== document.activeElement) setValue(field(name), String(budget[name] ?? ""));
    $("#in-worktree").checked = Boolean(settings.worktree);
    field("pin").checked = draft.pin;
    field("sandbox").checked = Boolean(settings.sandbox);
    field("sandbox").disabled = Boolean(info?.sandbox);
    setValue(field("agent"), settings.agent ?? "");
    field("agent").parentElement.hidden = Boolean(id) || !this.app.setup.agents.length;

    const chosen = [
      draft.pin && t("pinned"),
      (draft.goal || draft.until) && t("goal"),
      ...LIMITS.map((name) => budget[name] && t(`within_${name}`, budget[name])),
      settings.sandbox && t("sandbox"),
      !id && settings.worktree && t("worktree"),
      settings.agent,
    ];
    setText($("#chosen"), chosen.filter(Boolean).join(" · "));
    $("#show-options").classList.toggle("in-use", chosen.some(Boolean));
  }

  #renderModel(chosen, info) {
    const isStandIn = Boolean(info) && !chosen && info.model !== info.chain[0] && !info.model_picked;
    const name = chosen ?? info?.model ?? (this.composer.settings.agent ? null : this.app.setup.model) ?? t("usualModel");
    setText($("#model"), isStandIn ? `${name} · ${t("fallback")}` : name);
    $("#model").classList.toggle("stand-in", isStandIn);
  }

  get #budget() {
    return Object.fromEntries(LIMITS.map((name) => [name, field(name).value ? Number(field(name).value) : null]));
  }
}
