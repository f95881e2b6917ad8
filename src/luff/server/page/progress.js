// Above the composer: what the session is doing, its tasks and its goal, its jobs, and the calls that wait.

import { path } from "./api.js";
import { describe } from "./calls.js";
import { $, button, editorKeys, fill, h, reconcile, reporting, setText } from "./dom.js";
import { goalInWords } from "./notes.js";
import { duration, t } from "./words.js";

const secondsUntil = (time) => (time ?? 0) - Date.now() / 1000;

export function renderProgress(app) {
  const { view } = app;
  const { info, paused, unstarted, jobs } = view.live;
  renderActivity(app);
  renderTasks(view.live);
  $("#goal").hidden = !info?.goal;
  if (info?.goal) setText($("#goal p"), `${t(info.goal.paused ? "goalPaused" : "goal")}: ${goalInWords(info.goal)}`);
  $("#goal button").onclick = () => reporting(() => view.ask("DELETE", "/goal"));
  const waiting = paused || isHeldByTyping(view) ? unstarted : [];
  reconcile($("#waiting-calls"), waiting, (each) => h("li", {}, named(each), h("span.waits", {}, t("waits"))));
  reconcile($("#jobs"), jobs.filter(({ name }) => name !== "delegate"), (job) => jobRow(view, job));
}

const isHeldByTyping = ({ isBusy, live }) => isBusy && !live.questions.length && secondsUntil(live.typing_until) > 0;

function named(each) {
  const { verb, subject } = describe(each);
  return [h("b", {}, verb), h("code", {}, subject)];
}

function jobRow(view, job) {
  const route = `/jobs/${path(job.id)}`;
  const type = async () => {
    await view.ask("POST", route, { text: input.value });
    input.value = "";
  };
  const input = job.interactive && h("input", { placeholder: t("typeIntoJob"), "aria-label": t("typeIntoJob"), onkeydown: editorKeys(type) });
  return h("li", {}, named(job), input, button("button.quiet", t("stopJob"), () => view.ask("DELETE", route)));
}

/** Returns its words, and whether something is under way. */
function activityOf({ view, connection }) {
  const { info, paused, stopping, retry, compacting, check, questions, replying, typing_until, editing_until } = view.live;
  if (view.pending("stop").length && !connection.isConnected) return [t("stopIsKept"), false];
  if (!connection.isConnected) return [t("offline"), false];
  if (view.pending("stop").length || stopping) return [t("stopping"), true];
  if (paused) return [t("pausedHelp"), false];
  if (!view.isBusy) return ["", false];
  if (info.status === "interrupted") return [t("noRunner"), false];
  if (questions.length) return ["", false];
  if (isHeldByTyping(view)) return [t("typingHolds", Math.ceil(secondsUntil(typing_until))), true];
  if (secondsUntil(retry?.until) > 0) return [t("retryIn", duration(Math.ceil(secondsUntil(retry.until))), retry.reason), true];
  if (compacting) return [t("compacting"), true];
  if (check) return [check.kind === "until" ? t("checking", check.text) : t("hooks"), true];
  if (secondsUntil(editing_until) > 0) return [t("editingHolds"), true];
  return [t(replying ? "writing" : "working"), true];
}

function renderActivity(app) {
  const { view } = app;
  const { info, paused, can_resume, limit } = view.live;
  const [text, isBusy] = activityOf(app);
  setText($("#activity span"), text);
  $("#activity").classList.toggle("busy", isBusy);
  const offer = (id, isOffered, route) => {
    $(id).hidden = !isOffered;
    $(id).onclick = () => {
      app.composer.focus();
      reporting(() => view.ask("POST", route));
    };
  };
  const knowsOfLimits = limit !== undefined;
  offer("#resume", paused || (can_resume && knowsOfLimits && !limit), "/resume");
  offer("#hurry", view.isBusy && !paused && info.outrunning.length > 0, "/hurry");
}

let shownTasks = null;

function renderTasks({ tasks, questions }) {
  $("#plan").hidden = !tasks.length || questions.some(({ kind }) => kind === "plan");
  if (shownTasks === tasks) return;
  shownTasks = tasks;
  const counted = tasks.filter(({ status }) => status !== "cancelled");
  const done = counted.filter(({ status }) => status === "completed").length;
  setText($("#plan summary b"), t("tasksDone", done, counted.length));
  setText($("#plan summary span"), tasks.find(({ status }) => status === "in_progress")?.text ?? "");
  const row = ({ text, status }) => h("li", { "data-status": status }, h("span.mark", { role: "img", "aria-label": t(`task_${status}`) }), h("span.task-text", {}, text));
  fill($("#plan ol"), tasks.map(row));
}
