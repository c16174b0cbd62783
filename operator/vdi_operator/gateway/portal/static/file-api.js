// The gateway's routes for the files in a desktop's home.

import { ApiError, api, pathOf } from "./api.js";

const STALLED_MS = 60_000;
const UNREACHABLE = "The gateway cannot be reached.";

/**
 * @typedef {object} Step One name on a path.
 * @property {string} name
 * @property {string} segment The name's bytes, percent-encoded. A name that is not UTF-8 can be reached only by these.
 */

/** @typedef {Step[]} Path From the home down. */
/** @typedef {Step & {type: "File" | "Folder" | "Other", size: number, modified: string}} Entry */
/** @typedef {{namespace: string, name: string}} Session */

/** @param {string} name @returns {Step} */
export const stepOf = (name) => ({ name, segment: encodeURIComponent(name) });

/** @param {Session} session @param {Path} path */
const routeOf = (session, path) => `${pathOf(session)}/files/${path.map(({ segment }) => segment).join("/")}`;

/** @param {Session} session @param {Path} path */
const urlOf = (session, path) => `/api/v1${routeOf(session, path)}`;

/**
 * @param {Session} session
 * @param {Path} folder
 * @param {{after: string | null, contains: string}} query
 * @returns {Promise<{entries: Entry[], total: number, next: string | null}>}
 */
export function listFolder(session, folder, { after, contains }) {
  const query = new URLSearchParams({ ...(after && { after }), ...(contains && { contains }) });
  return api("GET", `${routeOf(session, folder)}?${query}`);
}

/** @param {number} status @param {any} answer A proxy's error page is not JSON, and gives null. */
const refusalOf = (status, answer) =>
  new ApiError(status, answer?.error?.message ?? `The gateway answered ${status}.`, answer?.error?.field);

/** Whether an upload was refused only because its name is taken. @param {ApiError} error */
export const isTaken = (error) => error.status === 409 && error.field === "replace";

/** Whether an upload was refused for its path, perhaps because of what is in its way. @param {ApiError} error */
export const isUnusable = (error) => error.status === 422 && error.field === "path";

/** A missing file may come back, but a rule or an unfit path refuses each time. @param {ApiError} error */
export const isWorthRetrying = ({ status, field }) =>
  status === 404 ? field === "path" : ![403, 413, 422].includes(status);

/**
 * Throws what the upload of a file of this size would be refused with, and sends none of it.
 * @param {Session} session
 * @param {Path} path
 * @param {number} size
 * @param {{replace: boolean, signal: AbortSignal}} options
 */
export const checkUpload = (session, path, size, { replace, signal }) =>
  send(`${urlOf(session, path)}?dryRun=true&size=${size}&replace=${replace}`, null, signal, () => {});

/**
 * Hands a download to the browser, which streams it to disk, shows its progress and can cancel it.
 * The browser would not say why the gateway refused, so this asks first, and throws the refusal.
 * @param {Session} session
 * @param {Path} path
 * @param {{zip: boolean, signal: AbortSignal}} options
 */
export async function download(session, path, { zip, signal }) {
  const url = urlOf(session, path) + (zip ? "?format=zip" : "");
  /** @param {string} method */
  const ask = (method) => fetch(url, { method, signal }).catch(() => Promise.reject(new ApiError(0, UNREACHABLE)));
  if (!(await ask("HEAD")).ok) {
    const response = await ask("GET"); // The answer to HEAD has no message.
    if (!response.ok) throw refusalOf(response.status, await response.json().catch(() => null));
    await response.body?.cancel();
  }
  // With `download`, no answer can take the viewer's place.
  Object.assign(document.createElement("a"), { href: url, download: "" }).click();
}

/**
 * Uploads a file, or makes a folder if `file` is null.
 * @param {Session} session
 * @param {Path} path
 * @param {File | null} file
 * @param {{replace: boolean, signal: AbortSignal, onProgress: (bytes: number) => void}} options
 */
export const put = (session, path, file, { replace, signal, onProgress }) =>
  send(file ? `${urlOf(session, path)}?replace=${replace}` : `${urlOf(session, path)}/`, file, signal, onProgress);

/**
 * Uses XMLHttpRequest, because fetch reports no progress.
 * @param {string} url
 * @param {File | null} file
 * @param {AbortSignal} signal
 * @param {(bytes: number) => void} onProgress
 * @returns {Promise<void>}
 */
function send(url, file, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    // A connection that a change of network has cut reports nothing for many minutes.
    let stalled = setTimeout(abort, STALLED_MS);
    request.open("PUT", url);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      clearTimeout(stalled);
      // A proxy that buffers the body may take long to answer after the last byte.
      if (loaded < total) stalled = setTimeout(abort, STALLED_MS);
      onProgress(loaded);
    };
    request.onloadend = () => {
      clearTimeout(stalled);
      signal.removeEventListener("abort", abort);
      const { status, response } = request;
      if (status >= 200 && status < 300) resolve();
      else reject(status ? refusalOf(status, response) : new ApiError(0, "The connection was lost."));
    };
    signal.addEventListener("abort", abort);
    request.send(file);
  });
}
