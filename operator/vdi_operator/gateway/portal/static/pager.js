// The buttons below a list of which the gateway sends one page at a time, and the field that filters that list.

import { button, element, setText } from "./dom.js";

const TYPING_PAUSE_MS = 200;

export class Pager {
  /** The `continue` of each page before this one. @type {string[]} */
  #earlier = [];
  /** @type {string | null} */
  #next = null;
  /** What the pages are pages of. */
  #list = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #typing;

  /**
   * @param {HTMLElement} section Has a heading, a search field with the attribute data-filter, and a nav.pager.
   * @param {() => void} onChange Called when `query` has a new result.
   */
  constructor(section, onChange) {
    this.onChange = onChange;
    this.heading = /** @type {HTMLElement} */ (section.querySelector("h2"));
    this.field = /** @type {HTMLInputElement} */ (section.querySelector("[data-filter]"));
    this.node = /** @type {HTMLElement} */ (section.querySelector(".pager"));
    /** @type {HTMLButtonElement} */
    this.previous = button("Previous", () => this.#turn(this.#earlier.slice(0, -1)), "");
    /** @type {HTMLButtonElement} */
    this.next = button("Next", () => this.#next && this.#turn([...this.#earlier, this.#next]), "");
    /** @type {HTMLElement} */
    this.position = element("span", { className: "muted" });
    this.node.append(this.previous, this.position, this.next);
    this.field.oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(onChange, TYPING_PAUSE_MS);
    };
  }

  get search() {
    return this.field.value.trim();
  }

  /**
   * Adds the search and the page to a list's query. Another list starts at its first page.
   * @param {Record<string, string>} query
   */
  query(query) {
    const list = { ...query, ...(this.search && { search: this.search }) };
    if (this.#list !== JSON.stringify(list)) [this.#list, this.#earlier, this.#next] = [JSON.stringify(list), [], null];
    return { ...list, ...(this.#earlier.length > 0 && { continue: String(this.#earlier.at(-1)) }) };
  }

  /**
   * @param {{uids: string[], continue: string | null} | null} page
   * @param {number} total
   */
  draw(page, total) {
    const number = this.#earlier.length + 1;
    this.#next = page?.continue ?? null;
    this.node.hidden = !page || (number === 1 && !this.#next);
    this.previous.disabled = number === 1;
    this.next.disabled = !this.#next;
    setText(
      this.position,
      page ? `Page ${number} · ${page.uids.length} of ${total.toLocaleString("en")} desktops` : "",
    );
    if (page?.uids.length === 0 && this.#earlier.pop()) queueMicrotask(this.onChange);
  }

  /** The next person at this browser must not find what the last one looked for. */
  forget() {
    clearTimeout(this.#typing);
    [this.field.value, this.#earlier] = ["", []];
    this.draw(null, 0);
  }

  /** @param {string[]} earlier */
  #turn(earlier) {
    [this.#earlier, this.#next] = [earlier, null];
    this.heading.tabIndex = -1;
    this.heading.focus();
    this.onChange();
  }
}
