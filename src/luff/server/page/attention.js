// Calling the user back: with a badge, with the tab's title and, if they allow it, with a notification.

import { $, setText } from "./dom.js";
import { t } from "./words.js";

const MARKS = { asking: "?", running: "●", paused: "‖", failed: "✗" };

export class Attention {
  needing = []; // the ids of the sessions that wait for the user

  constructor(app) {
    this.app = app;
    const offer = () => ($("#notify").hidden = globalThis.Notification?.permission !== "default");
    $("#notify").onclick = () => Notification.requestPermission().then(offer);
    offer();
  }

  render() {
    const { id, info } = this.app.view;
    const others = this.needing.filter((each) => each !== id).length;
    const own = [MARKS[info?.status], info?.title && `${info.title} ·`];
    const title = [others && `(${others})`, ...own, "Luff"].filter(Boolean).join(" ");
    if (document.title !== title) document.title = title;
    setText($("#menu .badge"), others ? String(others) : "");
    $("#menu").ariaLabel = others ? t("sessionsNeedingYou", others) : t("sessions");
  }

  notify({ session, title, status, text }) {
    if (globalThis.Notification?.permission !== "granted") return;
    try {
      const notification = new Notification(title || "Luff", { body: [t(status), text].filter(Boolean).join(": "), tag: session, icon: "page/icon.svg" });
      notification.onclick = () => {
        focus();
        if (session !== this.app.view.id) this.app.go(session);
      };
    } catch {
      // A phone's browser takes notifications only from a service worker.
    }
  }
}
