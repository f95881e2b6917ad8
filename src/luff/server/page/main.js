// Signing in, and going from one session to another.

import { call, path, token } from "./api.js";
import { Composer } from "./composer.js";
import { $, complain, h, setText } from "./dom.js";
import { showModels } from "./models.js";
import { newId, Outbox } from "./outbox.js";
import { showDiff, showRewind, showUndo } from "./past.js";
import { refreshSidebar, setUpSidebar } from "./sidebar.js";
import { showStanding } from "./standing.js";
import { TypingHold } from "./typing.js";
import { View } from "./view.js";
import { t, translatePage } from "./words.js";

const fragment = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
const reporting = (work) => work.catch((error) => complain(error.message));

async function signIn() {
  const form = $("#sign-in form");
  if (fragment("code")) {
    const asked = call("POST", "sign-in", { code: fragment("code") });
    history.replaceState(null, "", location.pathname);
    await asked.then((answer) => token.set(answer.token), (error) => setText($(".error", form), error.message));
  }
  for (;;) {
    const agents = token.get() && (await call("GET", "agents").catch(() => null));
    $("#sign-in").hidden = Boolean(agents);
    if (agents) return agents;
    if ($("input", form).value) setText($(".error", form), t("wrongToken"));
    $("input", form).focus();
    await new Promise((resolve) => {
      form.onsubmit = (event) => {
        event.preventDefault();
        resolve(token.set($("input", form).value.trim()));
      };
    });
  }
}

/** Keep the end of the transcript in sight, unless the reader has scrolled away from it. */
function stickToEnd(scroller, content) {
  let [stuck, top] = [true, 0];
  scroller.onscroll = () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    stuck = atEnd || (stuck && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  };
  const observer = new ResizeObserver(() => stuck && scroller.scrollTo(0, scroller.scrollHeight));
  observer.observe(content);
  observer.observe(scroller);
  content.addEventListener("click", (event) => (stuck &&= !event.target.closest("summary")));
  return () => {
    [stuck, top] = [true, 0];
    scroller.scrollTo(0, scroller.scrollHeight);
  };
}

function run(agents) {
  let view;
  let deleting = false;
  const refreshList = () => refreshSidebar(() => view.id);
  const stick = stickToEnd($("#scroller"), $("#transcript"));
  const composer = new Composer({
    onStop: () => reporting(call("POST", path("sessions", view.id, "cancel"), { turn: view.state.turn?.id })),
    onPlan(on) {
      if (view.id) reporting(call("PATCH", path("sessions", view.id), { approval_mode: on ? "plan" : "default" }));
    },
    onPause: () => reporting(call("POST", path("sessions", view.id, view.state.paused ? "resume" : "pause"))),
    onHurry: () => reporting(call("POST", path("sessions", view.id, "hurry"))),
    onAside: (text) => view.askAside(text),
    onKey: () => typing.noteKey(),
    lastShown: () => (view.id ? view.state.seq : null),
    onSend(message) {
      complain("");
      stick();
      const approval_mode = $("#plan-first").ariaPressed === "true" ? "plan" : null;
      const create = view.id ? null : { agent: $("#agents select").value || null, approval_mode, ...message.change };
      const session = view.id ?? newId();
      outbox.add({ ...message, session, turn: view.state.turn?.id, create });
      if (create) go(session);
    },
  });
  const outbox = new Outbox({
    onChange: () => view?.render(),
    onStored: ({ session }) => session === view.id && view.follow(),
    onRefused({ session, text, create, to, ...more }, why) {
      const isOpen = session === view.id;
      if (create && isOpen) go(null);
      if (isOpen) composer.unattended.giveBack(more);
      composer.giveBack(text, create ? null : session, to, create ? null : more.as_of);
      complain(why);
    },
  });

  const typing = new TypingHold({
    view: () => view,
    isWriting: () => composer.isWriting || Boolean($("#waiting textarea")),
    isSending: () => outbox.entries.some((entry) => entry.session === view.id && !entry.stored),
  });
  $("#waiting").addEventListener("input", () => typing.noteKey());
  // Whoever answers a question means the call to run, whatever is in the draft.
  $("#question").addEventListener("click", (event) => event.target.closest("button") && typing.letGo());

  function onGone() {
    const draft = composer.take();
    go(null);
    composer.giveBack(draft);
    if (!deleting) complain(t("gone"));
  }

  function go(id) {
    history.pushState(null, "", id ? `#session=${path(id)}` : location.pathname);
    open();
  }

  function open() {
    if (fragment("code")) return location.reload();
    const id = fragment("session");
    view?.close();
    complain("");
    view = new View(id, { composer, outbox, onSummary: refreshList, onGone });
    if (id && !outbox.entries.some((entry) => entry.session === id && entry.create && !entry.stored)) view.follow();
    composer.open(id);
    composer.focus();
    stick();
    refreshList();
  }

  $("#agents").hidden = !agents.length;
  const options = agents.map(({ id, description }) => h("option", { value: id }, [id, description].filter(Boolean).join(": ")));
  $("#agents select").replaceChildren(h("option", { value: "" }, t("defaultAgent")), ...options);
  $("#model").onclick = () => showModels(view.summary, () => view.refresh());
  $("#show-timeline").onclick = ({ target }) => {
    target.ariaPressed = !($("#timeline").hidden = !$("#timeline").hidden);
    view.render();
  };
  $("#undo").onclick = () => reporting(showUndo(view.id, view.state.turns));
  $("#changes").onclick = () => reporting(showDiff(view.id, view.state.turns));
  $("#rewind").onclick = () => {
    const onPrompt = (text) => composer.giveBack(text, view.id);
    const onFork = (id, text) => {
      go(id);
      if (text) onPrompt(text);
    };
    reporting(showRewind(view.id, view.state, { onPrompt, onFork }));
  };
  $("#show-standing").onclick = () => showStanding(view.id);
  $("#delete").onclick = () => {
    if (!(deleting = confirm(t("confirmDelete")))) return;
    reporting(call("DELETE", path("sessions", view.id)).then(onGone)).then(() => (deleting = false));
  };
  addEventListener("hashchange", open);
  addEventListener("signed-out", () => location.reload());
  setInterval(() => view.state.turn && view.render(), 1000);
  setInterval(() => {
    if (document.hidden) return;
    refreshList();
    if (view.state.turn) view.refresh(); // No event says that a runner has died.
  }, 3000);
  $("#app").hidden = false;
  open();
  outbox.flush();
}

translatePage();
setUpSidebar();
run(await signIn());
