// One upload: everything that a person has dropped or picked at once.
//
// A few files travel at a time. A file whose name is taken, or that fails, waits for the person's answer, and the
// questions come one by one. A folder that exists already is merged, so only files are ever replaced,
// and only by files.

import { ApiError } from "./api.js";
import { checkUpload, isTaken, isUnusable, isWorthRetrying, put, stepOf } from "./file-api.js";
import { findClash, freeFolderName, numbered } from "./file-names.js";
import { UploadCard } from "./file-upload-card.js";
import { countOf, describeFolder, formatBytes, quoted } from "./file-words.js";
import { joinFacts, listOf } from "./format.js";

/** @typedef {import("./file-sources.js").Item} Item */

// A browser opens six connections to a host, and the rest of the viewer needs some.
const PARALLEL = 3;
// A browser sends the whole body before it reads a refusal, so a larger file gets a dry run first.
const CHECK_FIRST_BYTES = 2 ** 20;
const UNREADABLE = new ApiError(422, "The browser cannot read it. If it has been moved or changed, upload it again.");

export class Upload {
  /** @type {Item[]} */
  #items = [];
  /** @type {Item[]} */
  #uploaded = [];
  /** @type {Map<Item, number>} The bytes sent of each file that is under way. */
  #sending = new Map();
  #totalBytes = 0;
  #settledBytes = 0;
  /** @type {Set<Item>} */
  #skipped = new Set();
  /** @type {string | undefined} What ended the upload, if the person did not. */
  #failure;
  #cancelling = new AbortController();
  #card = new UploadCard(() => this.cancel());
  /** @type {Promise<unknown>} */
  #questions = Promise.resolve();
  /** @type {Map<string, string>} The answers given for all files, by the kind of question or the error's message. */
  #answersForAll = new Map();
  /** @type {Map<string, Promise<string>>} The answer for each folder whose name a file has, by its path. */
  #answersForFolders = new Map();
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
    const [uploaded, skipped] = [this.#uploaded.length > 0, this.#skipped.size > 0];
    return { text: this.#report(), uploaded, skipped, failed: Boolean(this.#failure) };
  }

  /** @param {string} [failure] The cause to report, unless the person cancels. */
  cancel(failure) {
    this.#failure ??= failure;
    this.#cancelling.abort();
    this.#card.answer?.("Cancel");
    this.#card.remove();
  }

  /** @param {string} reason */
  stop(reason) {
    const subject = this.#items.length ? ` of ${describe(this.#items, { counted: false })}` : "";
    this.cancel(`The upload${subject} was stopped. ${reason}`);
  }

  /** Tries again, if the upload has stopped for want of a connection. */
  reconnected() {
    if (this.#awaitsConnection) this.#card.answer?.("Retry");
  }

  /** Sends an item until it has arrived or the person gives it up. @param {Item} item */
  async #settle(item) {
    let [copy, replace] = [1, false];
    while (!this.#cancelling.signal.aborted && !this.#skipped.has(item)) {
      const names = copy > 1 ? item.names.with(-1, numbered(item.names.at(-1) ?? "", copy)) : item.names;
      const error = await this.#send(item, names, replace);
      if (!error) {
        this.#uploaded.push({ ...item, names });
        break;
      }
      const clash = isUnusable(error) ? await findClash(this.#dryRun, names, Boolean(item.file)) : null;
      let choice = "Keep both";
      if (clash?.isFolder) choice = await this.#askAboutFolder(clash.names);
      else if (!clash && (!isTaken(error) || replace || !item.file)) choice = await this.#askAboutError(item, error);
      else if (copy === 1) choice = await this.#askAboutName(names, clash && "file");
      if (choice === "Keep both") copy++;
      if (choice === "Replace") replace = true;
      if (choice === "Skip") this.#skipped.add(item);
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
      if (item.unreadable) return UNREADABLE;
      if (file && file.size > CHECK_FIRST_BYTES) await checkUpload(this.session, path, file.size, { replace, signal });
      await put(this.session, path, file, { replace, signal, onProgress });
      return null;
    } catch (error) {
      // A request whose file cannot be read fails just as one does without a network.
      if (file && !(await isReadable(file))) return UNREADABLE;
      return /** @type {ApiError} */ (error);
    } finally {
      this.#sending.delete(item);
    }
  }

  /** @type {import("./file-names.js").DryRun} */
  #dryRun = (names) => {
    const options = { replace: false, signal: this.#cancelling.signal };
    return checkUpload(this.session, [...this.folder, ...names.map(stepOf)], 0, options).then(
      () => null,
      (/** @type {ApiError} */ error) => error,
    );
  };

  /** @param {string[]} names @param {"file" | "folder" | null} misfit What the new one is, if the old one is not. */
  #askAboutName(names, misfit) {
    const parent = [...this.folder, ...names.slice(0, -1).map(stepOf)];
    const ending = misfit ? `, and a ${misfit} cannot replace it.` : ".";
    const text = `${quoted(...names.slice(-1))} already exists in ${describeFolder(parent)}${ending}`;
    const choices = misfit ? ["Keep both", "Skip"] : ["Keep both", "Replace", "Skip"];
    const isAlone = this.#items.every((item) => isWithin(item, names));
    const forAll = !isAlone && `Do the same for all that ${misfit ? "cannot be replaced" : "exist"}`;
    return this.#inTurn(() => this.#ask(misfit ? "misfit" : "taken", { text, choices, forAll }));
  }

  /** One answer renames or skips all that the folder holds. @param {string[]} names */
  #askAboutFolder(names) {
    const decide = async () => {
      const choice = await this.#askAboutName(names, "folder");
      const contents = this.#items.filter((item) => isWithin(item, names));
      if (choice === "Skip") for (const item of contents) this.#skipped.add(item);
      if (choice !== "Keep both") return choice;
      const isPlanned = (/** @type {string[]} */ path) => this.#items.some((item) => isWithin(item, path));
      const name = await freeFolderName(this.#dryRun, names, isPlanned);
      for (const item of contents) item.names = item.names.with(names.length - 1, name);
      return "Retry";
    };
    const answer = this.#answersForFolders.get(names.join("/")) ?? decide();
    this.#answersForFolders.set(names.join("/"), answer);
    return answer;
  }

  /** @param {Item} item @param {ApiError} error */
  #askAboutError({ names }, error) {
    const { message, passing, status } = error;
    const text = `${quoted(...names)} was not uploaded. ${message}`;
    const many = this.#items.length > 1;
    const choices = [...(isWorthRetrying(error) ? ["Retry"] : []), ...(many ? ["Skip"] : [])];
    if (!choices.length) this.cancel(text);
    const forAll = many && "Skip all that fail in this way";
    const retries = this.#retries;
    return this.#inTurn(async () => {
      if (retries !== this.#retries) return "Retry"; // Files that failed together are tried again together.
      this.#awaitsConnection = passing && status !== 507;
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
    const [settled, all] = [this.#uploaded.length + this.#skipped.size, this.#items.length];
    this.#title ??= `Uploading ${describe(this.#items, { counted: false })} to ${describeFolder(this.folder)}`;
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
      cancelled && (this.#failure ?? "The upload was cancelled."),
      uploaded.length && `Uploaded ${describe(uploaded)} to ${describeFolder(this.folder)}.`,
      !uploaded.length && !cancelled && "Nothing was uploaded.",
      this.#skipped.size && `Skipped ${countOf(this.#skipped.size, "item")}.`,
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

/** @param {Item} item @param {string[]} path */
const isWithin = ({ names }, path) => path.every((name, depth) => names[depth] === name);

/** Names a single file or folder, and counts several. `counted` adds a folder's files. @param {Item[]} items */
function describe(items, { counted = true } = {}) {
  const files = items.filter(({ file }) => file).length;
  const [first, ...others] = new Set(items.map(({ names }) => names[0]));
  const count = counted && files && items[0].names[1] ? ` (${countOf(files, "file")})` : "";
  if (first && !others.length) return quoted(first) + count;
  const folders = items.length - files;
  return listOf([files && countOf(files, "file"), folders && countOf(folders, "folder")].filter((part) => part !== 0));
}
