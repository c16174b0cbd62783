// Overview's list of locked people, and the dialogs that lock and unlock someone.

import { ApiError, api } from "./api.js";
import { button, drawList, element } from "./dom.js";
import { Field, input } from "./fields.js";
import { joinFacts, moment } from "./format.js";
import { ask } from "./modal.js";

/**
 * @typedef {object} Lock
 * @property {string} user
 * @property {string | null} message
 * @property {boolean} hold
 * @property {string} since
 * @property {string | null} by
 * @property {string[]} overdue
 */

const EFFECTS =
  "They are signed out, their desktops stop without a warning, and their shares pause. " +
  "They can start, change and delete nothing until they are unlocked.";
const LOSSES =
  "Unsaved work is lost, and so are the files in a temporary home or on scratch space, even with a hold. " +
  "Other files stay.";

/** @returns {Promise<Lock[]>} */
const listLocks = async () => (await api("GET", "/locks")).items;

/** @param {string} user */
const findLock = async (user) => (await listLocks()).find((lock) => lock.user.toLowerCase() === user.toLowerCase());

/** @param {string | false} text */
const paragraph = (text, className = "") => text && element("p", { className }, text);

/** @param {Lock} lock */
const overdueWarning = ({ overdue }) =>
  overdue.length > 0 &&
  `Only the hold keeps these expired desktops: ${overdue.join(", ")}. Without it they are deleted at once, ` +
    "together with each home that is not set to be kept. To keep them, extend them first.";

/** @param {Lock} [lock] */
function lockFields(lock) {
  const message = new Field(
    "Message",
    input({ value: lock?.message?.replaceAll("\n", " ") ?? "", maxLength: 1024 }),
    "message",
  );
  message.hint.textContent = "They see this in place of their desktops. Say whom to contact.";
  /** @type {HTMLInputElement} */
  const hold = element("input", { type: "checkbox", checked: Boolean(lock?.hold) });
  const label = "Hold their data, so that nobody can delete their desktops, homes or backups";
  return { message, hold, holdLabel: element("label", { className: "check" }, hold, label) };
}

/**
 * @param {string | null} user Null asks for a name, for someone who has no desktop in the list.
 * @param {() => void} afterwards
 */
export function askToLock(user, afterwards) {
  const name = new Field("User", input({ maxLength: 254 }), "user");
  name.hint.textContent = "Their name as the cluster knows it. Letter case does not matter.";
  const { message, hold, holdLabel } = lockFields();
  const fields = user ? [message] : [name, message];
  ask({
    title: `Lock ${user ?? "a person"} out?`,
    content: [paragraph(EFFECTS), paragraph(LOSSES, "warning"), ...fields.map(({ node }) => node), holdLabel],
    fields,
    confirm: "Lock",
    danger: true,
    // What is left out stays as it is, so this cannot lift a hold that a colleague has just placed.
    submit: () =>
      api("POST", "/locks", {
        user: user ?? name.value,
        message: message.value || undefined,
        hold: hold.checked || undefined,
      }),
    afterwards,
  });
}

/**
 * Reads the lock again, before the question and after the answer, because an expiry can make lifting it lose files.
 * @param {string} user
 * @param {(lock: Lock) => Omit<import("./modal.js").Question, "afterwards">} questionFor
 * @param {() => void} afterwards
 */
async function askAbout(user, questionFor, afterwards) {
  const lock = await findLock(user);
  if (!lock) return afterwards();
  const question = questionFor(lock);
  const submit = async () => {
    if (JSON.stringify(await findLock(user)) === JSON.stringify(lock)) return question.submit();
    throw new ApiError(409, "This lock, or what it holds, has changed meanwhile. Cancel, and look again.");
  };
  ask({ ...question, submit, afterwards });
}

/** @param {Lock} lock */
const unlockQuestion = (lock) => ({
  title: `Unlock ${lock.user}?`,
  content: [
    paragraph("They can sign in again, their shares work again, and the desktops that were running start."),
    paragraph(lock.hold && "The hold on their data ends."),
    paragraph(overdueWarning(lock), "warning"),
  ],
  confirm: "Unlock",
  danger: lock.overdue.length > 0,
  submit: () => api("DELETE", `/locks?${new URLSearchParams({ user: lock.user })}`),
});

/** @param {Lock} lock */
function changeQuestion(lock) {
  const { message, hold, holdLabel } = lockFields(lock);
  return {
    title: `Change the lock on ${lock.user}`,
    content: [message.node, holdLabel, paragraph(overdueWarning(lock), "warning")],
    fields: [message],
    confirm: "Save",
    submit: () => api("POST", "/locks", { user: lock.user, message: message.value, hold: hold.checked }),
  };
}

/** @type {(user: string, afterwards: () => void) => Promise<void>} */
export const askToUnlock = (user, afterwards) => askAbout(user, unlockQuestion, afterwards);

/** @type {(user: string, afterwards: () => void) => Promise<void>} */
export const askToChangeLock = (user, afterwards) => askAbout(user, changeQuestion, afterwards);

/**
 * @param {Lock[]} locks These lack `overdue`, which only the dialogs need.
 * @param {Record<"changeLock" | "unlock", (lock: Lock) => void>} actions
 */
export function drawLocks(locks, actions) {
  /** @param {Lock} lock */
  const row = (lock) =>
    element(
      "li",
      { className: "home" },
      element(
        "div",
        { className: "about" },
        element(
          "div",
          { className: "heading" },
          element("h3", {}, lock.user),
          lock.hold && element("span", { className: "badge" }, "On hold"),
        ),
        paragraph(joinFacts([`Locked ${moment(lock.since)}`, lock.by && `by ${lock.by}`]), "muted"),
        paragraph(lock.message ?? false),
      ),
      element(
        "div",
        { className: "buttons", role: "group", ariaLabel: `Lock on ${lock.user}` },
        button("Change", () => actions.changeLock(lock)),
        button("Unlock", () => actions.unlock(lock)),
      ),
    );
  drawList(document.getElementById("locks"), locks, (/** @type {Lock} */ lock) => lock.user, row);
}
