// The message that takes the desktop's place while there is no picture.

import { inCharge, isCheckpointing, isExpired, isStopped, isStopping } from "./api.js";
import { setText } from "./dom.js";
import { describeFiles } from "./files.js";
import { describeNextStart, STOPPED } from "./stops.js";

/**
 * @typedef {object} Session The fields of the API's SessionView that the curtain reads.
 * @property {string} title
 * @property {string} user
 * @property {string} role
 * @property {string} phase
 * @property {string | null} reason
 * @property {boolean} settled
 * @property {boolean} stalled
 * @property {boolean} locked
 * @property {"Kept" | "Deleted" | "Temporary"} home
 * @property {string | null} homeWarning
 * @property {string | null} deletesAt
 * @property {string | null} restoreProblem
 * @property {string} explanation
 * @property {string | null} technicalDetail
 * @property {string | null} suspendedBy
 * @property {boolean} scheduleIsOff
 * @property {string | null} nextScheduledStart
 */

/**
 * @typedef {object} Extras
 * @property {boolean} [busy]
 * @property {{label: string, run: () => void}} [action]
 * @property {string | null} [technicalDetail]
 */

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let final = false;

/**
 * @param {string} headline
 * @param {string | null} [detail]
 * @param {Extras} [extras]
 */
export function show(headline, detail, { busy = false, action, technicalDetail } = {}) {
  if (final) return;
  setText(part("headline"), headline);
  setText(part("detail"), detail ?? "");
  setText(part("technical-detail"), technicalDetail ?? "");
  part("technical").hidden = !technicalDetail;
  part("spinner").hidden = !busy;
  part("logo").hidden = busy;
  setText(part("action"), action?.label ?? "");
  Object.assign(part("action"), { hidden: !action, onclick: action?.run });
  part("curtain").hidden = false;
}

/** Shows a message that no request that is still under way can replace. @type {typeof show} */
export function showFinal(headline, detail, extras) {
  show(headline, detail, extras);
  final = true;
}

/**
 * Says why a desktop is not running.
 * @param {Session} session
 * @param {() => void} start
 */
export function showWaiting(session, start) {
  const { title, explanation, technicalDetail } = session;
  const busy = { busy: true, technicalDetail };
  if (session.reason === "Deleting") return show(`${title} is being deleted`, null, { busy: true });
  if (session.stalled && !isStopped(session)) return showStuck(session);
  if (isCheckpointing(session)) return show(`${title} is hibernating`, session.restoreProblem ?? explanation, busy);
  if (isStopping(session)) return show(`${title} is stopping`, session.restoreProblem ?? explanation, busy);
  if (session.reason === "UserLimitReached") {
    const ofOwner = `It starts when ${session.user} suspends another desktop.`;
    return show(`${title} is waiting`, session.role === "Owner" ? explanation : ofOwner, busy);
  }
  if (session.settled && isStopped(session)) return showStopped(session, start);
  const explained =
    session.reason && session.reason !== "Starting" && !isStopped(session) && session.phase !== "Running";
  show(`Starting ${title}`, explained ? explanation : null, explained ? busy : { busy: true });
}

/** @param {Session} session */
function showStuck(session) {
  const { title, explanation, technicalDetail } = session;
  if (!inCharge(session)) {
    return show(`${title} cannot start`, `It appears here once ${session.user} or an administrator has fixed that.`);
  }
  const action = {
    label: "Find its Settings",
    run: () => location.assign(session.role === "Owner" ? "/" : "/#overview"),
  };
  show(`${title} cannot start`, explanation, { action, technicalDetail });
}

/**
 * @param {Session} session
 * @param {() => void} start
 */
function showStopped(session, start) {
  const { reason, suspendedBy, technicalDetail } = session;
  const hibernated = session.phase === "Hibernated";
  const state = hibernated ? "hibernated" : reason === "Stopped" ? "stopped" : "suspended";
  const requested = reason === "Requested" || reason === "Stopped";
  const stopped = /** @type {Record<string, string>} */ (STOPPED)[reason ?? ""];
  const headline = `${session.title} ${stopped ?? `is ${state}`}`;
  if (session.locked) return show(headline, "It cannot start until they are unlocked.");
  if (!inCharge(session) && !isExpired(session))
    return show(headline, `It appears here when ${session.user} starts it.`);

  const explained = session.stalled || isExpired(session) || !(stopped || requested);
  const sentences = [
    suspendedBy && requested && `It was ${state} by ${suspendedBy}.`,
    explained && session.explanation,
    inCharge(session) && hibernated && (session.restoreProblem ?? "Its open windows are kept."),
    inCharge(session) && describeFiles(session, "stopped").text,
    !isExpired(session) && describeNextStart(session),
  ];
  const action = isExpired(session) ? undefined : { label: "Start", run: start };
  show(headline, sentences.filter(Boolean).join(" "), { action, technicalDetail });
}
