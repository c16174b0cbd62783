// Walks through the folders of one backup, so that a person can pick a file or a folder.

import { ApiError, api, pathOf } from "./api.js";
import { button, element, icon } from "./dom.js";
import { countOf, formatBytes } from "./file-words.js";
import { joinFacts, moment } from "./format.js";
import { technicalDetail } from "./modal.js";

/** @typedef {{name: string, type: string, size: number | null, modified: string | null}} Entry */

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** Folders come first, and hidden entries last. @param {Entry} entry */
const rankOf = ({ name, type }) => 2 * Number(name.startsWith(".")) + Number(type !== "folder");

/** Shows why a request failed. @param {unknown} error @param {() => void} retry @returns {HTMLElement} */
export function failure(error, retry) {
  if (!(error instanceof ApiError)) throw error;
  return element(
    "div",
    { className: "failure" },
    element("p", { className: "error", role: "alert" }, error.message),
    error.detail && technicalDetail(error.detail),
    error.passing && button("Try again", retry, ""),
  );
}

export class BackupBrowser {
  /**
   * @param {import("./models.js").Session} session
   * @param {(names: string[]) => void} pick Gets the path of each folder that is opened, and each file that is pressed.
   */
  constructor(session, pick) {
    this.session = session;
    this.pick = pick;
    this.at = "";
    /** @type {string[]} */
    this.folder = [];
    this.requests = 0;
    /** @type {HTMLElement} */
    this.trail = element("nav", { ariaLabel: "Folders above" });
    /** @type {HTMLElement} */
    this.listing = element("div", { className: "listing", role: "group", ariaLabel: "Files", tabIndex: 0 });
    /** @type {HTMLElement} */
    this.node = element("div", { className: "backup-browser" }, this.trail, this.listing);
  }

  /** Stays in the same folder, since people try one date after another in search of a file. @param {string} at */
  showBackup(at) {
    this.at = at;
    this.load();
  }

  /** Marks the file at this path, if it is listed. @param {string} path */
  mark(path) {
    this.marked = path;
    for (const row of this.listing.querySelectorAll("[aria-pressed]")) {
      row.ariaPressed = String(/** @type {HTMLButtonElement} */ (row).value === path);
    }
  }

  /** @param {string[]} folder */
  open(folder) {
    this.folder = folder;
    this.pick(folder);
    this.listing.focus(); // The button that was pressed is about to go.
    this.load();
  }

  async load() {
    const request = ++this.requests;
    const steps = ["Home", ...this.folder].map((name, depth) => {
      const step = button(element("bdi", {}, name), () => this.open(this.folder.slice(0, depth)));
      step.ariaCurrent = depth === this.folder.length ? "location" : null;
      return depth ? [icon("down"), step] : [step];
    });
    this.trail.replaceChildren(...steps.flat());
    this.listing.replaceChildren(element("p", { className: "muted", role: "status" }, "Reading the backup…"));
    const query = new URLSearchParams({ at: this.at, path: this.folder.join("/") });
    const nodes = await api("GET", `${pathOf(this.session)}/backups/files?${query}`).then(
      (answer) => this.draw(answer),
      (error) => [failure(error, () => this.load())],
    );
    if (request !== this.requests) return;
    this.listing.replaceChildren(...nodes);
    this.mark(this.marked ?? "");
  }

  /** @param {{items: Entry[], truncated: boolean}} answer @returns {HTMLElement[]} */
  draw({ items, truncated }) {
    const remark = (/** @type {string} */ text) => element("p", { className: "muted" }, text);
    if (!items.length) return [remark("This folder is empty.")];
    items.sort((one, other) => rankOf(one) - rankOf(other) || byName(one.name, other.name));
    const rows = items.map((entry) => this.row(entry));
    const cut = `Only ${countOf(items.length, "item")} are shown. Type the path of another, or restore this folder.`;
    return truncated ? [remark(cut), ...rows] : rows;
  }

  /** @param {Entry} entry */
  row({ name, type, size, modified }) {
    const [path, isFolder] = [[...this.folder, name], type === "folder"];
    // A name that is not UTF-8 cannot be written in a restore.
    const disabled = name.includes("\ufffd");
    const facts = [type === "link" && "Link", size !== null && formatBytes(size), modified && moment(modified)];
    return element(
      "button",
      {
        type: "button",
        className: "quiet",
        value: path.join("/"),
        disabled,
        ariaPressed: isFolder ? null : "false",
        onclick: () => (isFolder ? this.open(path) : this.pick(path)),
      },
      icon(isFolder ? "folder" : "file"),
      element("bdi", {}, name),
      element("small", {}, disabled ? "Restore the folder that it is in" : !isFolder && joinFacts(facts)),
    );
  }
}
