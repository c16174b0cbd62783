// Which part of a list the portal asks the gateway for: the field that filters it, and the buttons that turn its pages.
// Pages have no numbers, because sessions that come and go before a page would make its number false.

import { button, element, setText } from "./dom.js";
import { recallPlace, rememberPlace } from "./list-history.js";

const TYPING_PAUSE_MS = 200;

/** @typedef {{uids: string[], continue: string | null, previous?: string}} Page */

export class Pager {
  /** The query's `continue` or `until`. The first page has neither. @type {Record<string, string>} */
  #position = {};
  /** @type {Page | null} */
  #page = null;
  /** What the pages are pages of. */
  #list = "";
  /** The last search that the gateway refused, and why. @type {{search: string, message: string} | null} */
  #refused = null;
  /** The search in the last query. The field may have changed since. */
  #asked = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #typing;

  /**
   * @param {HTMLElement} section Has a heading, a search field with the attribute data-filter, a place for its refusal
   *   with data-filter-problem, and a nav.pager above and below the list.
   * @param {() => void} onChange Called when `query` has a new result.
   */
  constructor(section, onChange) {
    this.name = section.id;
    this.onChange = onChange;
    this.heading = /** @type {HTMLElement} */ (section.querySelector("h2"));
    this.field = /** @type {HTMLInputElement} */ (section.querySelector("[data-filter]"));
    this.problem = /** @type {HTMLElement} */ (section.querySelector("[data-filter-problem]"));
    this.bars = [...section.querySelectorAll(".pager")].map((node, index) => this.#fillBar(node, index > 0));
    this.field.oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(onChange, TYPING_PAUSE_MS);
    };
    this.recall();
  }

  get search() {
    return this.field.value.trim();
  }

  /** A search that the gateway has refused matches no session, and the field says why. */
  get refusal() {
    return this.#refused?.search === this.#asked ? this.#refused.message : null;
  }

  /** @param {string} message */
  refuseSearch(message) {
    this.#refused = { search: this.#asked, message };
  }

  /**
   * Adds the search and the page to a list's query. Another list starts at its first page. A refused search is left
   * out, so that the rest of the portal still gets its updates.
   * @param {Record<string, string>} query
   */
  query(query) {
    this.#asked = this.search;
    const list = { ...query, ...(this.search && !this.refusal && { search: this.search }) };
    if (this.#list !== JSON.stringify(list))
      [this.#list, this.#position, this.#page] = [JSON.stringify(list), {}, null];
    rememberPlace(this.name, { search: this.search, list: this.#list, position: this.#position });
    return { ...list, ...this.#position };
  }

  /** Returns to the search and the page that the current history entry had, if it had any. */
  recall() {
    const place = recallPlace(this.name);
    if (place) [this.field.value, this.#list, this.#position] = [place.search, place.list, place.position];
  }

  /**
   * @param {Page | null} page
   * @param {number} total
   */
  draw(page, total) {
    this.#page = page;
    this.field.ariaInvalid = String(Boolean(this.refusal));
    setText(this.problem, this.refusal ?? "");
    const focused = document.activeElement;
    const isWholeList = !(page?.previous || page?.continue);
    for (const { node, previous, count, next } of this.bars) {
      node.hidden = isWholeList;
      previous.disabled = !page?.previous;
      next.disabled = !page?.continue;
      setText(count, page ? `${page.uids.length} of ${total.toLocaleString("en")} desktops` : "");
      if ([previous, next].some((one) => one === focused && one.disabled)) this.#focusHeading();
    }
    // A page that has run empty gives way to the one before. One that holds the whole list becomes the first page.
    if (page && Object.keys(this.#position).length > 0 && (isWholeList || page.uids.length === 0)) {
      this.#position = page.previous ? { until: page.previous } : {};
      queueMicrotask(this.onChange);
    }
  }

  /** The next person at this browser must not find what the last one looked for. */
  forget() {
    clearTimeout(this.#typing);
    [this.field.value, this.#position, this.#refused] = ["", {}, null];
    rememberPlace(this.name, undefined);
    this.draw(null, 0);
  }

  /** @param {Element} node @param {boolean} isBelowList */
  #fillBar(node, isBelowList) {
    /** @param {string} parameter @param {string | null | undefined} token */
    const turn = (parameter, token) => {
      if (!token) return;
      [this.#position, this.#page] = [{ [parameter]: token }, null];
      if (isBelowList) this.#focusHeading();
      this.onChange();
    };
    /** @type {HTMLButtonElement} */
    const previous = button("Previous", () => turn("until", this.#page?.previous), "");
    /** @type {HTMLButtonElement} */
    const next = button("Next", () => turn("continue", this.#page?.continue), "");
    /** @type {HTMLElement} */
    const count = element("span", { className: "muted" });
    node.append(previous, count, next);
    return { node: /** @type {HTMLElement} */ (node), previous, count, next };
  }

  #focusHeading() {
    this.heading.tabIndex = -1;
    this.heading.focus();
  }
}
