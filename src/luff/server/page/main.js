// Signing in, and starting the page.

import { call, Refusal, token } from "./api.js";
import { App, fragment } from "./app.js";
import { $, setText } from "./dom.js";
import { t, translatePage } from "./words.js";

const RETRY_MS = 2000;

/** Returns what the server offers. */
async function signIn() {
  const form = $("#sign-in form");
  const say = (text) => setText($(".error", form), text);
  if (fragment("code")) {
    const asked = call("POST", "sign-in", { code: fragment("code") });
    history.replaceState(null, "", location.pathname);
    await asked.then((answer) => token.set(answer.token), (error) => say(error.message));
  }
  for (;;) {
    let isUnreachable = false;
    try {
      if (token.get()) return await call("GET", "page/setup");
    } catch (error) {
      isUnreachable = !(error instanceof Refusal);
      if (error.status !== 401) say(error.message);
      else if ($("input", form).value) say(t("wrongToken"));
    }
    $("#sign-in").hidden = false;
    $("input", form).focus();
    await new Promise((resolve) => {
      if (isUnreachable) setTimeout(resolve, RETRY_MS);
      onstorage = ({ key }) => key === "luff.token" && resolve(); // Another tab has signed in.
      form.onsubmit = (event) => {
        event.preventDefault();
        token.set($("input", form).value.trim());
        resolve();
      };
    });
  }
}

translatePage();
addEventListener("hashchange", () => fragment("code") && location.reload());
const setup = await signIn();
$("#sign-in").hidden = true;
addEventListener("signed-out", () => location.reload());
new App(setup);
