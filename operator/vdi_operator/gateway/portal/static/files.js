// What becomes of a desktop's files. Every screen takes its words from here, so that none promises more than another.

import { moment } from "./format.js";

/**
 * @typedef {Pick<import("./models.js").Session, "home" | "homeWarning" | "deletesAt">} Home
 * @typedef {Home & {backups?: {lastTime: string | null} | null}} Storage `backups` is set if it has or gets any.
 * @typedef {"create" | "stop" | "comingStop" | "stopped" | "delete"} Occasion
 */

const ALL_ARE_DELETED = "Its home is temporary, so all its files are deleted. They cannot be brought back.";

/** @type {Record<Occasion, string>} */
const TEMPORARY = {
  create: "Its files are deleted whenever it stops or restarts.",
  stop: ALL_ARE_DELETED,
  comingStop: "Its home is temporary, so its files will be deleted. Copy out what you need.",
  stopped: "Its home was temporary, so its files are gone.",
  delete: ALL_ARE_DELETED,
};

/** @type {Record<Occasion, string>} */
const KEPT = {
  create: "Its home stays when you delete the desktop.",
  stop: "The files in its home stay.",
  comingStop: "",
  stopped: "The files in its home are kept.",
  delete: "Its home is kept.",
};

const BACKUPS_STAY = "Its backups stay until an administrator erases them.";

/** What a deleted home leaves. @param {Storage["backups"]} backups */
function afterDeletedHome(backups) {
  if (!backups) return "The files cannot be brought back.";
  // A cluster that was rebuilt knows of no backup, although the storage may still have some.
  if (!backups.lastTime) return "No backup of it is known, and files that are in none cannot be brought back.";
  const loss = `Changes since its last backup, of ${moment(backups.lastTime)}, cannot be brought back.`;
  return `${loss} ${BACKUPS_STAY} A new desktop of the same name can restore them.`;
}

/**
 * `isLoss` says that some files go, now or at a set time. `text` is empty if a coming stop loses none.
 * @param {Storage} storage A session's, or what a form would give one.
 * @param {Occasion} occasion
 * @returns {{text: string, isLoss: boolean}}
 */
export function describeFiles({ home, homeWarning, deletesAt, backups }, occasion) {
  if (home === "Temporary") return { text: TEMPORARY[occasion], isLoss: true };
  if (home === "Deleted" && occasion === "delete") {
    return { text: `Its home is deleted with it. ${afterDeletedHome(backups)}`, isLoss: true };
  }
  const goesWithDesktop = home === "Deleted";
  const losses = [
    homeWarning,
    goesWithDesktop && occasion === "create" && "Deleting the desktop deletes its files.",
    goesWithDesktop && deletesAt && `Its files will be deleted with it on ${moment(deletesAt)}.`,
  ].filter(Boolean);
  const mentionsDeletion = goesWithDesktop && (occasion === "create" || deletesAt);
  if (backups && mentionsDeletion) losses.push(BACKUPS_STAY);
  // A stop may lose some files of a home that a delete would still keep.
  const isKept = !losses.length || (!goesWithDesktop && ["create", "delete"].includes(occasion));
  return { text: [isKept && KEPT[occasion], ...losses].filter(Boolean).join(" "), isLoss: losses.length > 0 };
}
