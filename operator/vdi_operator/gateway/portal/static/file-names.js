// Finds which name in an upload's path is taken, and a free one to use instead.

import { isTaken, isUnusable } from "./file-api.js";

/**
 * Resolves with the error that a file at this path would be refused with, or with null.
 * @typedef {(names: string[]) => Promise<import("./api.js").ApiError | null>} DryRun
 */

const MAX_NAME_BYTES = 255;

/** @param {string} name */
const fits = (name) => new TextEncoder().encode(name).length <= MAX_NAME_BYTES;

/** Gives "report (2).tar.gz" for "report.tar.gz", cut to fit a file system. @param {string} name @param {number} copy */
export function numbered(name, copy, { isFolder = false } = {}) {
  const [, stem = name, extension = ""] = (!isFolder && /^(.+?)((?:\.tar)?\.\w{1,10})?$/s.exec(name)) || [];
  const [letters, ending] = [[...stem], ` (${copy})${extension}`];
  while (!fits(letters.join("") + ending)) letters.pop();
  return letters.join("") + ending;
}

/**
 * Finds the part of a path where a folder meets a file, or a file meets a folder. It takes dry runs, because a
 * refusal does not say which part, and gives no cause at all to someone who may only upload.
 * @param {DryRun} dryRun
 * @param {string[]} path
 * @param {boolean} endsInFile
 */
export async function findClash(dryRun, path, endsInFile) {
  for (const [depth, name] of path.entries()) {
    const [names, isFolder] = [path.slice(0, depth + 1), !endsInFile || depth < path.length - 1];
    const error = await dryRun(names);
    if (!error || !fits(name)) break;
    if (isFolder && isTaken(error)) return { names, isFolder };
    if (isFolder || !isUnusable(error)) continue;
    // If a name that nothing has is refused as well, the fault is elsewhere, and a number would not help.
    if (!(await dryRun(names.with(-1, numbered(name, Date.now()))))) return { names, isFolder };
  }
  return null;
}

/**
 * @param {DryRun} dryRun
 * @param {string[]} names
 * @param {(path: string[]) => boolean} isPlanned Whether the same upload will make that path.
 */
export async function freeFolderName(dryRun, names, isPlanned) {
  for (let copy = 2; ; copy++) {
    const name = numbered(names.at(-1) ?? "", copy, { isFolder: true });
    const path = names.with(-1, name);
    if (isPlanned(path)) continue;
    const error = await dryRun(path);
    // A folder is refused as unusable. So is every name once the parent is, which the upload itself then reports.
    const exists = error && (isTaken(error) || (isUnusable(error) && (await findClash(dryRun, path, true))));
    if (!exists) return name;
  }
}
