// Browses a desktop's home.
//
// Only the first rows of a folder are drawn, and the gateway's pages are read only as far as those rows need. The
// desktop applies the filter, so it finds a name anywhere in a large folder.

import { button, element, icon, setText } from "./dom.js";
import { isWorthRetrying, listFolder } from "./file-api.js";
import { countOf, formatBytes } from "./file-words.js";

/** @typedef {import("./file-api.js").Path} Path */
/** @typedef {import("./file-api.js").Entry} Entry */
/** @typedef {{contains: string, entries: Entry[], total: number, next: string | null, reading?: Promise<void>}} Listing */

const ROWS = 200;
const TYPING_PAUSE_MS = 250;
const TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export class FileBrowser {
  /** @type {Path} */
  folder = [];
  /** @type {Listing | null} */
  #listing = null;
  #limit = ROWS;
  #draws = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #typing;
  #crumbs = element("nav", { ariaLabel: "Folder" });
  #filter = element("input", {
    type: "search",
    maxLength: 255,
    placeholder: "Filter by name",
    ariaLabel: "Filter by name",
  });
  #showHidden = element("input", { type: "checkbox" });
  #rows = element("ul", { ariaLabel: "Files and folders" });
  #more = button("Show more", () => this.#showMore());
  #again = button("Refresh", () => this.refresh());
  #note = element("p", { role: "status" });
  #scroller = element("div", { className: "listing" }, this.#rows, this.#more);

  /**
   * @param {import("./file-api.js").Session} session
   * @param {(path: Path, zip: boolean) => void} download
   */
  constructor(session, download) {
    this.session = session;
    this.download = download;
    const fromTheTop = () => {
      this.#limit = ROWS;
      this.#scroller.scrollTop = 0;
      this.refresh();
    };
    this.#showHidden.onchange = fromTheTop;
    this.#filter.oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(fromTheTop, TYPING_PAUSE_MS);
    };
    const hidden = element("label", { className: "check" }, this.#showHidden, "Hidden files");
    this.nodes = [
      this.#crumbs,
      element("div", { className: "tools" }, this.#filter, hidden),
      this.#scroller,
      element("div", { className: "summary" }, this.#note, this.#again),
    ];
  }

  /** @param {Path} folder */
  open(folder) {
    const hadFocus = this.nodes.some((node) => node.contains(document.activeElement));
    this.folder = folder;
    this.#limit = ROWS;
    this.#filter.value = "";
    this.#drawRows([]);
    const crumbs = [{ name: "Home" }, ...folder].map(({ name }, depth) =>
      button(element("bdi", {}, name), () => this.open(folder.slice(0, depth))),
    );
    this.#crumbs.replaceChildren(...crumbs.flatMap((crumb) => [icon("down"), crumb]).slice(1));
    crumbs[folder.length].ariaCurrent = "location";
    if (hadFocus) crumbs[folder.length].focus();
    this.refresh();
  }

  refresh() {
    clearTimeout(this.#typing);
    this.#listing = { contains: this.#filter.value.trim(), entries: [], total: 0, next: "" };
    this.#draw();
  }

  async #showMore() {
    const first = this.#limit;
    this.#limit += ROWS;
    await this.#draw();
    this.#rows.children[first]?.querySelector("button")?.focus();
  }

  async #draw() {
    const [listing, turn] = [this.#listing, ++this.#draws];
    if (!listing) return;
    const matching = () => listing.entries.filter(({ name }) => this.#showHidden.checked || !name.startsWith("."));
    let found = matching();
    while (listing.next !== null && found.length <= this.#limit) {
      this.#say("Loading…");
      const error = await this.#readPage(listing).catch((error) => error);
      if (turn !== this.#draws) return;
      if (error) {
        this.#drawRows(found);
        return this.#say(`This folder cannot be shown. ${error.message}`, error);
      }
      found = matching();
    }
    this.#drawRows(found);
    this.#say(summarize(listing, Math.min(found.length, this.#limit), found.length > this.#limit));
  }

  /** Draws that overlap share one request, or a page would be added twice. @param {Listing} listing */
  #readPage(listing) {
    listing.reading ??= listFolder(this.session, this.folder, { after: listing.next, contains: listing.contains })
      .then(({ entries, total, next }) => {
        Object.assign(listing, { entries: listing.entries.concat(entries), total, next: next ?? null });
      })
      .finally(() => delete listing.reading);
    return listing.reading;
  }

  /** @param {string} text @param {import("./api.js").ApiError} [error] */
  #say(text, error) {
    setText(this.#note, text);
    this.#note.className = error ? "error" : "muted";
    setText(this.#again, error && isWorthRetrying(error) ? "Retry" : "Refresh");
  }

  /** @param {Entry[]} entries */
  #drawRows(entries) {
    const focused = this.#rows.contains(document.activeElement) && document.activeElement?.ariaLabel;
    this.#rows.replaceChildren(...entries.slice(0, this.#limit).map((entry) => this.#row(entry)));
    this.#more.hidden = entries.length <= this.#limit;
    if (focused) [...this.#rows.querySelectorAll("button")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  }

  /** @param {Entry} entry */
  #row(entry) {
    const { name, type, size, modified } = entry;
    const [path, isFolder] = [[...this.folder, entry], type === "Folder"];
    const label = [icon(isFolder ? "folder" : "file"), element("bdi", { title: name }, name)];
    // The second click of a double click would open whichever folder has come to be in this row.
    const open = (/** @type {MouseEvent} */ { detail }) => detail > 1 || this.open(path);
    const opens = { className: "name quiet", ariaLabel: `Open ${name}`, onclick: open };
    const action = isFolder ? `Download ${name} as zip` : `Download ${name}`;
    const downloads = {
      className: "quiet",
      ariaLabel: action,
      title: action,
      onclick: () => this.download(path, isFolder),
    };
    const date = new Date(modified);
    return element(
      "li",
      {},
      isFolder ? element("button", opens, ...label) : element("span", { className: "name" }, ...label),
      element("span", { className: "size" }, { File: formatBytes(size), Folder: "Folder", Other: "Special" }[type]),
      element("span", { className: "date" }, modified && !Number.isNaN(date.valueOf()) && TIME.format(date)),
      type !== "Other" && element("button", downloads, icon("download")),
    );
  }
}

/** @param {Listing} listing @param {number} shown @param {boolean} hasMore */
function summarize({ total, entries, contains }, shown, hasMore) {
  if (!total) return "This folder is empty.";
  if (contains && !shown) return entries.length ? "Only hidden names match." : "No name matches.";
  if (contains || hasMore) return `Showing ${shown.toLocaleString("en")} of ${countOf(total, "item")}`;
  const hidden = entries.length - shown;
  return countOf(shown, "item") + (hidden ? `, and ${hidden.toLocaleString("en")} hidden` : "");
}
