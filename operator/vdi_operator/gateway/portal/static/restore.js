// The dialog in which a person picks a backup, and a file, a folder or everything to get back from it.

import { ApiError, api, pathOf } from "./api.js";
import { BackupBrowser, failure } from "./backup-browser.js";
import { element, setText } from "./dom.js";
import { Field, input, select } from "./fields.js";
import { formatBytes, quoted } from "./file-words.js";
import { ask } from "./modal.js";
import { RestoreProgress } from "./restore-progress.js";

/** @typedef {import("./models.js").Session} Session */

const NOT_LISTED = "This desktop does not allow downloads, so its files are not listed.";
const EARLIER = "It was made before this home's volume was lost or replaced.";
const NOT_RELATIVE =
  "Write the path relative to the home, without the home's own folder: for /home/user/Desktop/notes.txt, type Desktop/notes.txt.";

/** The weekday helps with "last Friday", and the seconds tell apart two backups of one minute. */
const dateFormat = new Intl.DateTimeFormat([], {
  weekday: "short",
  day: "numeric",
  month: "short",
  year: "numeric",
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});

class RestoreForm {
  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    this.backup = new Field("Backup", select([]), "at");
    this.path = new Field("File or folder", input({ placeholder: "Everything" }), "path");
    /** What to restore, or "" for everything. A text field would drop a picked name's line breaks. */
    this.wanted = "";
    this.browser = session.backups?.canBrowse ? new BackupBrowser(session, (names) => this.pick(names)) : null;
    /** @type {HTMLElement} */
    this.summary = element("p", { className: "note" });
    /** @type {HTMLElement} */
    this.node = element("div", { className: "stack" });
    /** @type {HTMLElement} What the Restore button would restore. */
    this.choice = element("div", { className: "stack", hidden: true }, this.path.node, this.summary);
    const how = this.browser ? "Pick one above, or type" : `${NOT_LISTED} Type`;
    this.path.hint.textContent = `${how} a path relative to the home, such as Documents/thesis.odt. Leave it empty for everything.`;
    this.path.control.addEventListener("input", () => this.want(this.path.value.replace(/^~(\/|$)/, "")));
  }

  /** @param {string[]} names */
  pick(names) {
    this.path.enter(names.join("/"));
    this.want(names.join("/"));
  }

  /** @param {string} path */
  want(path) {
    this.wanted = path;
    this.browser?.mark(path);
    const what = path ? quoted(path) : "everything in this backup";
    const folder = `${this.session.backups?.homePath}/Restored`;
    const outcome = `A copy of ${what} goes into a new folder in ${folder}. No file is replaced.`;
    setText(this.summary, path.startsWith("/") ? "A path that starts with / cannot be restored." : outcome);
  }

  /** @param {HTMLButtonElement} submit Stays disabled until there is a backup to choose. */
  async load(submit) {
    submit.disabled = true;
    this.node.replaceChildren(element("p", { className: "muted", role: "status" }, "Reading the backups…"));
    /** @type {{time: string, size: number, earlierVolume?: boolean}[]} */
    let items;
    try {
      ({ items } = await api("GET", `${pathOf(this.session)}/backups`));
    } catch (error) {
      return this.node.replaceChildren(failure(error, () => this.load(submit)));
    }
    if (!items.length) return this.node.replaceChildren(element("p", {}, "This home has no backups yet."));
    for (const { time, earlierVolume } of items) {
      const label = `${dateFormat.format(new Date(time))}${earlierVolume ? " (earlier volume)" : ""}`;
      this.backup.control.append(new Option(label, time));
    }
    const showBackup = () => {
      const { size, time, earlierVolume } = items[this.backup.control.selectedIndex];
      this.backup.hint.textContent = `Its files come to ${formatBytes(size)}.${earlierVolume ? ` ${EARLIER}` : ""}`;
      this.browser?.showBackup(time);
    };
    this.backup.control.addEventListener("change", showBackup);
    const parts = [this.backup.node, this.browser?.node];
    this.node.replaceChildren(...parts.filter((part) => part !== undefined));
    this.choice.hidden = false;
    this.want("");
    showBackup();
    submit.disabled = false;
  }

  /** A restore takes a leading "~/" for the home, so a folder that is named "~" needs "./" before it. */
  get body() {
    return { at: this.backup.value, path: this.wanted.replace(/^~\//, "./~/") || undefined };
  }
}

/** @param {Session} session */
export function askToRestore(session) {
  const [form, progress] = [new RestoreForm(session), new RestoreProgress(session)];
  const owner = session.role !== "Owner" && element("p", {}, `It belongs to ${session.user}.`);
  ask({
    title: `Restore files of ${session.title}`,
    content: [owner, progress.problem, progress.current, form.node, progress.older],
    footer: form.choice,
    fields: [form.backup, form.path],
    confirm: "Restore",
    cancel: "Close",
    stayOpen: true,
    async submit() {
      if (form.wanted.startsWith("/")) throw new ApiError(422, NOT_RELATIVE, "path");
      await api("POST", `${pathOf(session)}/restores`, form.body);
      await progress.refresh();
      progress.current.scrollIntoView({ block: "start" });
    },
  });
  if (!form.node.isConnected) return; // Another dialog is open.
  form.load(/** @type {HTMLButtonElement} */ (form.node.closest("form")?.querySelector("button.primary")));
  progress.follow(/** @type {HTMLDialogElement} */ (form.node.closest("dialog")));
}
