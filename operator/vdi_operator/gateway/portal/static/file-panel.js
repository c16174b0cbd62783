// Files in the viewer: the Files panel, drops, and the uploads and downloads that they start.
//
// The panel is built anew for each connection, from what that connection offers. Uploads are requests of their own
// and belong to the page, so they go on while the viewer reconnects.

import { byId, dismiss, element, icon, notify } from "./dom.js";
import { download, isWorthRetrying, stepOf } from "./file-api.js";
import { FileBrowser } from "./file-browser.js";
import { acceptDrops } from "./file-drop.js";
import { picked } from "./file-sources.js";
import { Upload } from "./file-upload.js";
import { describeFolder, quoted } from "./file-words.js";
import { notifyBriefly } from "./notices.js";

/** @typedef {import("./file-api.js").Path} Path */

// What lands in this folder shows as an icon on the desktop.
const DESKTOP_FOLDER = [stepOf("Desktop")];

const panel = /** @type {HTMLElement} */ (byId("files"));
const toggle = /** @type {HTMLElement} */ (byId("show-files"));
const signedOut = new AbortController();
/** @type {Map<Upload, Promise<unknown>>} Each upload that has not ended, and the promise of its end. */
const uploads = new Map();
/** @type {import("./features.js").Desktop | null} */
let desktop = null;
/** @type {FileBrowser | null} */
let browser = null;
/** @type {Path} The folder that the panel showed during the last connection. */
let lastFolder = [];
let reports = 0;
/** The topic of the last report that told of nothing amiss. Such reports do not pile up. */
let routineReport = "";

/** @param {import("./features.js").Desktop} connected */
export function attachFilePanel(connected) {
  const { session, features, ended } = connected;
  desktop = connected;
  browser = features.has("download") ? new FileBrowser(session, (path, zip) => save(session, path, zip)) : null;
  if (browser) browser.folder = lastFolder;
  const withoutList = `Uploads go to ${describeFolder(DESKTOP_FOLDER)}. This desktop does not allow downloads, so its files are not listed.`;
  panel.replaceChildren(...(browser?.nodes ?? [element("p", {}, withoutList)]));
  if (features.has("upload")) panel.prepend(uploadButtons());
  if (session.backups?.canRestore) panel.append(restoreLink(session));
  toggle.hidden = !features.has("upload") && !browser;
  const refusal = connected.agentUnreachable ? null : whyNoUpload();
  if (refusal) stopUploads(refusal);
  else for (const upload of uploads.keys()) upload.reconnected();
  ended.addEventListener("abort", () => {
    lastFolder = browser?.folder ?? [];
    desktop = browser = null;
    toggle.hidden = true;
    panel.replaceChildren();
  });
}

/**
 * A browser sends a whole file before it reads the refusal, so an upload cannot be left to find out by itself.
 * @param {string} reason
 */
export function stopUploads(reason) {
  for (const upload of uploads.keys()) upload.stop(reason);
}

/** Ends the uploads, and leaves no file's name on the page for whoever uses this browser next. */
export function forgetFiles() {
  signedOut.abort();
  for (const upload of uploads.keys()) upload.cancel();
  for (const notice of document.querySelectorAll("[id^=notice-files-]")) notice.remove();
  lastFolder = [];
}

const destination = () => (browser && !panel.hidden ? browser.folder : DESKTOP_FOLDER);

function whyNoUpload() {
  if (!desktop) return "The desktop is not connected.";
  if (desktop.features.has("upload")) return null;
  if (desktop.rfb.viewOnly) return "You may only view this desktop.";
  if (!desktop.agentUnreachable) return "This desktop's template does not allow uploads.";
  return "The desktop is not taking files. If this lasts, its image does not support uploads.";
}

/** The dialog is the portal's. It opens in another tab, so that the desktop stays connected. @param {{uid: string}} session */
const restoreLink = ({ uid }) =>
  element("p", {}, element("a", { href: `/?restore=${uid}`, target: "_blank" }, "Restore files from a backup"));

function uploadButtons() {
  const buttons = [false, true].map((webkitdirectory) => {
    const onclick = () => {
      const [target, folder] = [desktop, destination()];
      const input = element("input", { type: "file", multiple: true, webkitdirectory });
      // A tablet may drop the connection while its picker is in front, so this keeps what the upload needs.
      input.onchange = () => target && input.files.length && start(target, folder, picked(input.files));
      input.click();
    };
    const label = webkitdirectory ? "Upload folder" : "Upload files";
    const className = `upload-button ${webkitdirectory ? "" : "primary"}`;
    return element("button", { className, onclick }, icon(webkitdirectory ? "folder" : "upload"), label);
  });
  const hint = element("span", { className: "muted" }, "or drop them on this page");
  return element("div", { className: "buttons" }, ...buttons, hint);
}

/**
 * @param {import("./features.js").Desktop} target
 * @param {Path} folder
 * @param {import("./file-sources.js").Source} source
 */
async function start({ session }, folder, source) {
  if (signedOut.signal.aborted) return;
  dismiss(routineReport);
  const upload = new Upload(session, folder);
  const running = upload.run(source, Promise.allSettled(uploads.values()));
  uploads.set(upload, running);
  const { text, uploaded, skipped, failed } = await running.finally(() => uploads.delete(upload));
  if (signedOut.signal.aborted) return;
  if (uploaded && !panel.hidden) browser?.refresh();
  const action = uploaded && browser && panel.hidden ? { label: "Show", run: () => reveal(folder) } : undefined;
  const topic = `files-${failed ? "not-uploaded" : "upload"}-${++reports}`;
  if (!failed && !skipped) {
    dismiss(routineReport);
    routineReport = topic;
  }
  // Someone who has gone to another tab during a long upload must still find out how it ended.
  (failed || document.hidden ? notify : notifyBriefly)(topic, text, action);
}

/** @param {Path} folder */
function reveal(folder) {
  if (!browser) return;
  if (byId("toolbar")?.hidden) byId("handle")?.click();
  browser.folder = folder;
  if (panel.hidden) toggle.click();
  else browser.open(folder);
  setTimeout(() => panel.focus()); // The click on the notice is about to give the keyboard to the desktop.
}

/** @param {import("./file-api.js").Session} session @param {Path} path @param {boolean} zip */
async function save(session, path, zip) {
  const name = quoted(path.at(-1)?.name ?? "");
  dismiss("files-download");
  try {
    await download(session, path, { zip, signal: signedOut.signal });
    notifyBriefly("files-download", `Downloading ${name}. Follow or cancel it in your browser's downloads.`);
    dismiss("files-not-downloaded");
  } catch (error) {
    if (signedOut.signal.aborted) return;
    const run = () => {
      dismiss("files-not-downloaded");
      save(session, path, zip);
    };
    const refusal = /** @type {import("./api.js").ApiError} */ (error);
    const retry = isWorthRetrying(refusal) ? { label: "Retry", run } : undefined;
    notify("files-not-downloaded", `${name} was not downloaded. ${refusal.message}`, retry);
  }
}

panel.tabIndex = -1;
panel.addEventListener("open", () => {
  browser?.open(browser.folder);
  panel.focus();
});
acceptDrops({
  refusal: whyNoUpload,
  folder: destination,
  upload: (source) => desktop && start(desktop, destination(), source),
});
addEventListener("beforeunload", (event) => uploads.size && event.preventDefault());
