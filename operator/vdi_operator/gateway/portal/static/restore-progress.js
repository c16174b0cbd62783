// How a desktop's recent restores stand. The gateway knows, so a dialog that is opened again shows them too.

import { ApiError, api, pathOf } from "./api.js";
import { drawList, element } from "./dom.js";
import { quoted } from "./file-words.js";
import { joinFacts, moment } from "./format.js";
import { technicalDetail } from "./modal.js";
import { Updates } from "./updates.js";

/**
 * @typedef {object} Restore
 * @property {string} name
 * @property {string} created
 * @property {string | null} path
 * @property {string | null} backupTime
 * @property {"Waiting" | "Restoring" | "Complete" | "Failed"} phase
 * @property {string | null} explanation
 * @property {string | null} technicalDetail
 * @property {string | null} folder
 */

const POLL_MS = 1000;
const BADGES = {
  Waiting: ["Waiting", "busy"],
  Restoring: ["Restoring", "busy"],
  Complete: ["Restored", "good"],
  Failed: ["Not restored", "bad"],
};

/** @param {Restore} restore */
const isUnderWay = ({ phase }) => phase === "Waiting" || phase === "Restoring";

/** @param {string | null} path */
const namesOf = (path) =>
  (path ?? "")
    .replace(/^~\//, "")
    .split("/")
    .filter((name) => name && name !== ".");

/**
 * @param {Restore} restore
 * @param {string} home
 */
function outcomeOf(restore, home) {
  if (isUnderWay(restore)) return ["It goes on if you close this window."];
  if (restore.explanation) return [restore.explanation];
  if (!restore.folder) return ["It replaced what was in the home."];
  return ["Find it in ", element("code", {}, [home, restore.folder, ...namesOf(restore.path)].join("/"))];
}

/**
 * @param {Restore} restore
 * @param {string} home
 */
function restoreRow(restore, home) {
  const [[label, tone], names] = [BADGES[restore.phase], namesOf(restore.path)];
  const times = [
    restore.backupTime && `Backup of ${moment(restore.backupTime)}`,
    `asked for ${moment(restore.created)}`,
  ];
  return element(
    "li",
    { className: "restore" },
    element(
      "div",
      { className: "heading" },
      element("h3", {}, names.length ? quoted(...names) : "Everything"),
      element("span", { className: `badge ${tone}` }, label),
    ),
    element("p", { className: "muted" }, joinFacts(times)),
    element("p", { className: restore.explanation ? "error" : "" }, ...outcomeOf(restore, home)),
    restore.technicalDetail && technicalDetail(restore.technicalDetail),
  );
}

export class RestoreProgress {
  /** @param {import("./models.js").Session} session */
  constructor(session) {
    this.session = session;
    this.requests = 0;
    /** @type {string | null | undefined} Null while the gateway does not say when the restores change. */
    this.version = undefined;
    /** @type {Set<string>} What has been shown at the top stays there, so that its end is not missed. */
    this.followed = new Set();
    /** @type {HTMLElement} */
    this.current = element("ul", { ariaLabel: "Latest restores", ariaLive: "polite" });
    /** @type {HTMLElement} */
    this.problem = element("p", { className: "error", role: "alert" });
    /** @type {HTMLElement} */
    this.olderList = element("ul");
    /** @type {HTMLElement} */
    this.older = element("details", { hidden: true }, element("summary", {}, "Earlier restores"), this.olderList);
  }

  /** Reads the restores now and whenever they change, until the dialog closes. @param {HTMLDialogElement} dialog */
  follow(dialog) {
    const onVersion = (/** @type {string | null} */ version) => {
      if (version === this.version) return;
      this.version = version;
      this.refresh();
    };
    const updates = new Updates(
      { uid: this.session.uid },
      (state) => onVersion(state.restoresVersion ?? null),
      () => onVersion(null),
    );
    dialog.addEventListener("close", () => updates.stop());
  }

  /** Without word of changes, it reads again for as long as a restore is under way and the dialog is open. */
  async refresh() {
    const request = ++this.requests;
    let again;
    try {
      /** @type {{items: Restore[]}} */
      const { items } = await api("GET", `${pathOf(this.session)}/restores`);
      if (request !== this.requests) return;
      this.problem.textContent = "";
      this.draw(items);
      again = this.version === null && items.some(isUnderWay);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.problem.textContent = `The progress of restores cannot be shown. ${error.message}`;
      again = error.passing;
    }
    if (again) setTimeout(() => request === this.requests && this.current.isConnected && this.refresh(), POLL_MS);
  }

  /** @param {Restore[]} restores */
  draw(restores) {
    for (const one of restores) if (one === restores[0] || isUnderWay(one)) this.followed.add(one.name);
    const nameOf = (/** @type {Restore} */ { name }) => name;
    const row = (/** @type {Restore} */ one) => restoreRow(one, this.session.backups?.homePath ?? "~");
    const older = restores.filter(({ name }) => !this.followed.has(name));
    drawList(
      this.current,
      restores.filter(({ name }) => this.followed.has(name)),
      nameOf,
      row,
    );
    drawList(this.olderList, older, nameOf, row);
    this.older.hidden = !older.length;
  }
}
