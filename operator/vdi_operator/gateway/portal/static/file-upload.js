// One upload: everything that a person has dropped or picked at once.
//
// A few files travel at a time. A file whose name is taken, or that fails, waits for the person's answer, and the
// questions come one by one. A folder that exists already is merged, so only files are ever replaced.

import { ApiError } from "./api.js";
import { checkUpload, isTaken, put, stepOf } from "./file-api.js";
import { UploadCard } from "./file-upload-card.js";
import { countOf, describeFolder, formatBytes } from "./file-words.js";
import { joinFacts, listOf } from "./format.js";

/** @typedef {import("./file-sources.js").Item} Item */

// A browser opens six connections to a host, and the rest of the viewer needs some.
const PARALLEL = 3;
// A browser sends the whole body before it reads a refusal, so a larger file gets a dry run first.
const CHECK_FIRST_BYTES = 2 ** 20;
const MAX_NAME_BYTES = 255;
const UNREADABLE = "The browser cannot read it. If it has been moved or changed, upload it again.";

export class Upload {
  /** @type {Item[]} */
  #items = [];
  /** @type {Item[]} */
  #uploaded = [];
  /** @type {Map<Item, number>} The bytes sent of each file that is under way. */
  #sending = new Map();
  #totalBytes = 0;
  #settledBytes = 0;
  #skipped = 0;
  #cancelling = new AbortController();
  #card = new UploadCard(() => this.cancel());
  /** @type {Promise<unknown>} */
  #questions = Promise.resolve();
  /** @type {Map<string, string>} The answers given for all files, by "taken" or by the error's message. */
  #answersForAll = new Map();
  #retries = 0;
  /** @type {string | undefined} */
  #title;
  #awaitsConnection = false;

  /**
   * @param {import("./file-api.js").Session} session
   * @param {import("./file-api.js").Path} folder
   */
  constructor(session, folder) {
    this.session = session;
    this.folder = folder;
  }

  /**
   * Returns a report of what became of the files.
   * @param {import("./file-sources.js").Source} source
   * @param {Promise<unknown>} turn Resolves when the earlier uploads have ended.
   */
  async run(source, turn) {
    const { signal } = this.#cancelling;
    const cancelled = new Promise((resolve) => signal.addEventListener("abort", resolve));
    for await (const item of source) {
      if (signal.aborted) break;
      this.#items.push(item);
      this.#totalBytes += item.file?.size ?? 0;
      this.#card.show("Preparing the upload", countOf(this.#items.length, "item"));
    }
    this.#card.show(`Waiting to upload ${describe(this.#items)}`, "An earlier upload has not ended yet.", 0);
    await Promise.race([turn, cancelled]);
    const queue = this.#items.values();
    const work = async () => {
      for (const item of queue) if (!signal.aborted) await this.#settle(item);
    };
    await Promise.all(Array.from({ length: PARALLEL }, work));
    this.#card.remove();
    return { text: this.#report(), uploaded: this.#uploaded.length > 0 };
  }

  cancel() {
    this.#cancelling.abort();
    this.#card.answer?.("Cancel");
    this.#card.remove();
  }

  /** Tries again, if the upload has stopped for want of a connection. */
  reconnected() {
    if (this.#awaitsConnection) this.#card.answer?.("Retry");
  }

  /** Sends an item until it has arrived or the person gives it up. @param {Item} item */
  async #settle(item) {
    let [copy, replace] = [1, false];
    while (!this.#cancelling.signal.aborted) {
      const names = copy > 1 ? item.names.with(-1, numbered(item.names.at(-1) ?? "", copy)) : item.names;
      const error = await this.#send(item, names, replace);
      if (!error) {
        this.#uploaded.push({ ...item, names });
        break;
      }
      let choice = "Keep both";
      if (!isTaken(error) || replace || !item.file) choice = await this.#askAboutError(item, error);
      else if (copy === 1) choice = await this.#askAboutName(item);
      if (choice === "Keep both") copy++;
      if (choice === "Replace") replace = true;
      if (choice === "Skip") {
        this.#skipped++;
        break;
      }
    }
    this.#settledBytes += item.file?.size ?? 0;
    this.#showProgress();
  }

  /** @param {Item} item @param {string[]} names @param {boolean} replace @returns {Promise<ApiError | null>} */
  async #send(item, names, replace) {
    const { file } = item;
    const { signal } = this.#cancelling;
    const path = [...this.folder, ...names.map(stepOf)];
    /** @param {number} bytes */
    const onProgress = (bytes) => {
      this.#sending.set(item, bytes);
      this.#showProgress();
    };
    try {
      onProgress(0);
      if (item.unreadable) return new ApiError(400, UNREADABLE);
      if (file && file.size > CHECK_FIRST_BYTES) await checkUpload(this.session, path, file.size, { replace, signal });
      await put(this.session, path, file, { replace, signal, onProgress });
      return null;
    } catch (error) {
      // A request whose file cannot be read fails just as one does without a network.
      if (file && !(await isReadable(file))) return new ApiError(400, UNREADABLE);
      return /** @type {ApiError} */ (error);
    } finally {
      this.#sending.delete(item);
    }
  }

  /** @param {Item} item */
  #askAboutName({ names }) {
    const parent = [...this.folder, ...names.slice(0, -1).map(stepOf)];
    const text = `“${names.at(-1)}” already exists in ${describeFolder(parent)}.`;
    const forAll = this.#items.length > 1 && "Do the same for all that exist";
    return this.#inTurn(() => this.#ask("taken", { text, choices: ["Keep both", "Replace", "Skip"], forAll }));
  }

  /** @param {Item} item @param {ApiError} error */
  #askAboutError({ names }, { message, passing, status }) {
    const text = `“${names.join("/")}” was not uploaded. ${message}`;
    const many = this.#items.length > 1;
    const forAll = many && "Skip all that fail in this way";
    const retries = this.#retries;
    return this.#inTurn(async () => {
      if (retries !== this.#retries) return "Retry"; // Files that failed together are tried again together.
      this.#awaitsConnection = passing && status !== 507;
      const choices = many ? ["Retry", "Skip"] : ["Retry"];
      const choice = await this.#ask(message, { text, choices, forAll, isError: true });
      this.#awaitsConnection = false;
      if (choice === "Retry") this.#retries++;
      return choice;
    });
  }

  /** @param {() => Promise<string>} ask */
  #inTurn(ask) {
    const choice = this.#questions.then(() => (this.#cancelling.signal.aborted ? "Cancel" : ask()));
    this.#questions = choice;
    return choice;
  }

  /** @param {string} kind @param {import("./file-upload-card.js").Question} question */
  async #ask(kind, question) {
    const earlier = this.#answersForAll.get(kind);
    if (earlier) return earlier;
    this.#showProgress();
    const { choice, forAll } = await this.#card.ask(question);
    if (forAll && choice !== "Retry") this.#answersForAll.set(kind, choice);
    return choice;
  }

  #showProgress() {
    const bytes = [...this.#sending.values()].reduce((sum, sent) => sum + sent, this.#settledBytes);
    const [settled, all] = [this.#uploaded.length + this.#skipped, this.#items.length];
    this.#title ??= `Uploading ${describe(this.#items)} to ${describeFolder(this.folder)}`;
    const figures = [
      all > 1 && `${settled.toLocaleString("en")} of ${countOf(all, "item")}`,
      this.#totalBytes && `${formatBytes(bytes)} of ${formatBytes(this.#totalBytes)}`,
    ];
    this.#card.show(this.#title, joinFacts(figures), (bytes + settled) / (this.#totalBytes + all));
  }

  #report() {
    const uploaded = this.#uploaded;
    const cancelled = this.#cancelling.signal.aborted;
    return [
      cancelled && "The upload was cancelled.",
      uploaded.length && `Uploaded ${describe(uploaded)} to ${describeFolder(this.folder)}.`,
      !uploaded.length && !cancelled && "Nothing was uploaded.",
      this.#skipped && `Skipped ${countOf(this.#skipped, "item")}.`,
    ]
      .filter(Boolean)
      .join(" ");
  }
}

/** @param {File} file */
const isReadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(Boolean, () => false);

/** Names a single file or folder, and counts several. @param {Item[]} items */
function describe(items) {
  const files = items.filter(({ file }) => file).length;
  const [first, ...others] = new Set(items.map(({ names }) => names[0]));
  if (first && !others.length) return `“${first}”${files && items[0].names[1] ? ` (${countOf(files, "file")})` : ""}`;
  const folders = items.length - files;
  return listOf([files && countOf(files, "file"), folders && countOf(folders, "folder")].filter((part) => part !== 0));
}

/** Gives "report (2).tar.gz" for "report.tar.gz", cut to fit a file system. @param {string} name @param {number} copy */
function numbered(name, copy) {
  const [, stem, extension = ""] = /^(.+?)((?:\.tar)?\.\w{1,10})?$/s.exec(name) ?? [];
  const [letters, ending] = [[...stem], ` (${copy})${extension}`];
  while (new TextEncoder().encode(letters.join("") + ending).length > MAX_NAME_BYTES) letters.pop();
  return letters.join("") + ending;
}
