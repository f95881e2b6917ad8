// Keeps the end of the transcript in sight, unless the reader has scrolled away from it.

import { $ } from "./dom.js";

const NEAR_END = 40; // pixels

export class Scroller {
  #element = $("#scroller");
  #isStuck = true;
  #top = 0;

  constructor() {
    this.#element.onscroll = () => {
      const { scrollTop } = this.#element;
      this.#isStuck = this.#fromEnd < NEAR_END || (this.#isStuck && scrollTop >= this.#top);
      this.#top = scrollTop;
      this.#offerEnd();
    };
    const observer = new ResizeObserver(() => (this.#isStuck ? this.toEnd() : this.#offerEnd()));
    observer.observe($("#transcript"));
    observer.observe(this.#element);
    $("#transcript").addEventListener("click", ({ target }) => (this.#isStuck &&= !target.closest("summary")));
    $("#to-end").onclick = () => {
      this.toEnd();
      this.#element.focus();
    };
  }

  toEnd() {
    [this.#isStuck, this.#top] = [true, 0];
    this.#element.scrollTo(0, this.#element.scrollHeight);
    this.#offerEnd();
  }

  /** Bring an element into sight, and mark it. */
  reveal(element) {
    this.#isStuck = false;
    $("#transcript .sought")?.classList.remove("sought");
    element.classList.add("sought");
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "center" });
  }

  /** Stay at the same place while `change` adds to the top. */
  holdPlace(change) {
    const { scrollHeight, scrollTop } = this.#element;
    this.#isStuck = false;
    change();
    this.#element.scrollTop = scrollTop + this.#element.scrollHeight - scrollHeight;
  }

  get #fromEnd() {
    return this.#element.scrollHeight - this.#element.scrollTop - this.#element.clientHeight;
  }

  #offerEnd() {
    $("#to-end").hidden = this.#isStuck || this.#fromEnd < NEAR_END;
  }
}
