// The questions before a desktop is stopped, suspended, restarted or deleted. Each says what happens to its files.

import { ApiError, api, pathOf } from "./api.js";
import { element } from "./dom.js";
import { describeFiles } from "./files.js";
import { describeOthers } from "./format.js";
import { ask } from "./modal.js";
import { describeNextStart } from "./stops.js";

/** @typedef {import("./models.js").Session} Session */
/** @typedef {{byTicket: boolean, signIn: boolean}} Account `signIn` says that there is an identity provider. */

const PROGRAMS_END = "Its programs end, and unsaved work is lost.";

/**
 * Reads the session again, because its row may be seconds old, or far older in a tab that was asleep.
 * @param {Session} session
 * @returns {Promise<Session>}
 */
export async function reread(session) {
  const fresh = await api("GET", pathOf(session));
  if (fresh.uid === session.uid) return fresh;
  throw new ApiError(409, `"${session.title}" has been deleted, and another desktop now has its name.`);
}

/** @param {string | false | null} text */
const paragraph = (text, className = "") => text && element("p", { className }, text);

/** @param {Session} session @param {"stop" | "delete"} occasion */
function filesParagraph(session, occasion) {
  const { text, isLoss } = describeFiles(session, occasion);
  return paragraph(text, isLoss ? "warning" : "");
}

/** @param {Session} session */
function consequencesOfStop(session) {
  return [paragraph(PROGRAMS_END), filesParagraph(session, "stop")];
}

/** "My homes" is shown only after a full sign-in. @param {Session} session @param {Account} account */
function wayBackToHome({ homeReusable, role }, { byTicket, signIn }) {
  if (!homeReusable || !signIn) return "Only an administrator can start a desktop with it again.";
  if (role !== "Owner") return 'Its owner finds it under "My homes" after signing in.';
  return byTicket ? 'Sign in to find it under "My homes".' : 'You find it under "My homes".';
}

/** @param {Session} session @param {Account} account */
function consequencesOfDelete(session, account) {
  const { home, irreplaceable } = session;
  const settings = element(
    "div",
    { className: "warning" },
    paragraph("These settings are lost, and only an administrator can set them again:"),
    element("ul", {}, ...irreplaceable.map((sentence) => element("li", {}, sentence))),
  );
  return [
    paragraph(["Running", "Hibernated"].includes(session.phase) && PROGRAMS_END),
    filesParagraph(session, "delete"),
    paragraph(home === "Kept" && wayBackToHome(session, account)),
    irreplaceable.length > 0 && settings,
  ];
}

/**
 * @param {Session} session A session that was just read.
 * @param {(session: Session) => (Node | false)[]} consequences
 * @param {Omit<import("./modal.js").Question, "content">} question
 */
function confirm(session, consequences, question) {
  const draw = (/** @type {Session} */ current) => element("div", { className: "stack" }, ...consequences(current));
  let shown = draw(session);
  const owner = session.role !== "Owner" && `It belongs to ${session.user}.`;
  ask({
    ...question,
    content: [paragraph(owner), shown, paragraph(describeOthers(session))],
    // A dialog can stay open for hours, so what it said is checked once more before it counts as agreed.
    async submit() {
      const now = draw(await reread(session));
      if (now.textContent === shown.textContent) return question.submit();
      shown.replaceWith(now);
      shown = now;
      throw new ApiError(409, "This desktop has changed meanwhile. Read the above again before you go on.");
    },
  });
}

/** @param {Session} session @param {string} verb @param {() => Promise<unknown>} submit */
export function confirmStop(session, verb, submit) {
  const danger = session.home === "Temporary";
  confirm(session, consequencesOfStop, { title: `${verb} ${session.title}?`, confirm: verb, danger, submit });
}

/** @param {Session} session @param {() => Promise<unknown>} submit */
export function confirmScheduledStop(session, submit) {
  const consequences = (/** @type {Session} */ current) => [
    paragraph(current.canHibernate ? "It hibernates, so its open windows are kept." : PROGRAMS_END),
    filesParagraph(current, "stop"),
    paragraph(describeNextStart(current) || "It stays stopped until it is opened."),
  ];
  const danger = session.home === "Temporary";
  confirm(session, consequences, { title: `Stop ${session.title}?`, confirm: "Stop", danger, submit });
}

/** @param {Session} session @param {() => Promise<unknown>} submit */
export function confirmSuspend(session, submit) {
  const scheduleEnds = "Its schedule is off until someone starts it again. To keep the schedule, use Stop instead.";
  const consequences = (/** @type {Session} */ current) => [
    ...consequencesOfStop(current),
    paragraph(current.nextScheduledStart && scheduleEnds, "warning"),
  ];
  const danger = session.home === "Temporary";
  confirm(session, consequences, { title: `Suspend ${session.title}?`, confirm: "Suspend", danger, submit });
}

/** @param {Session} session @param {() => Promise<unknown>} submit */
export function offerRestart(session, submit) {
  const saved = "The settings are saved, and apply at its next restart. If you restart it now:";
  confirm(session, (current) => [paragraph(saved), ...consequencesOfStop(current)], {
    title: `Restart ${session.title} now?`,
    confirm: "Restart",
    cancel: "Later",
    danger: session.home === "Temporary",
    submit,
  });
}

/** @param {Session} session */
function consequencesOfReset(session) {
  const hasPrograms = !["Suspended", "Expired"].includes(session.phase);
  return [
    paragraph(
      "The panel, wallpaper, theme, keyboard shortcuts, terminal and file manager settings, folder bookmarks, " +
        "programs that start by themselves and the saved session go back to how they were on a new desktop.",
    ),
    paragraph(
      'The old settings are moved to a folder in its home, named "Old desktop settings" with the date. ' +
        "If the home is full, they are ignored until a start finds room for that folder.",
    ),
    paragraph("Documents, Firefox's profile, ssh keys and other programs' data stay as they are."),
    paragraph(
      hasPrograms ? `The desktop restarts. ${PROGRAMS_END}` : "The desktop starts.",
      hasPrograms ? "warning" : "",
    ),
  ];
}

/** @param {Session} session @param {() => Promise<unknown>} submit */
export function confirmReset(session, submit) {
  const title = `Reset the desktop settings of ${session.title}?`;
  confirm(session, consequencesOfReset, { title, confirm: "Reset", submit });
}

/** @param {Session} session @param {Account} account @param {() => Promise<unknown>} submit */
export function confirmDelete(session, account, submit) {
  confirm(session, (current) => consequencesOfDelete(current, account), {
    title: `Delete ${session.title}?`,
    confirm: "Delete",
    danger: true,
    submit,
  });
}
