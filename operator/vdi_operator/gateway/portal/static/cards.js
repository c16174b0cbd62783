// How the portal draws a desktop and a template.

import { inCharge, isCheckpointing, isExpired, isStopped } from "./api.js";
import { button, element, icon } from "./dom.js";
import { describeFiles } from "./files.js";
import { describeOthers, describeResources, formatSize, joinFacts, moment } from "./format.js";
import { technicalDetail } from "./modal.js";
import { STOPPED, WAITS_FOR_A_SEAT, describeNextStart, warningOf } from "./stops.js";

const SELF_EVIDENT = ["Starting", "DesktopReady", "Stopping", "Requested", "Stopped", "Deleting", "Busy"];

// What a person has unfolded, by session UID, so that a redrawn row stays as they left it.
const openDetails = new Set(), openButtons = new Set();

const TONES = {
  Running: "good", Stuck: "bad", Locked: "bad", Deleting: "busy", Hibernating: "busy", Stopping: "busy", Waiting: "busy", Starting: "busy",
};

export const statusOf = ({ status }) => ({ label: status, tone: TONES[status] ?? "" });

/** Each template has a colour of its own. */
function tile(template, protocol) {
  const node = element("span", { className: "tile" }, icon(protocol === "VNC" ? "desktop" : "web"));
  node.style.setProperty("--hue", [...template].reduce((hue, letter) => (hue * 31 + letter.charCodeAt()) % 360, 0));
  return node;
}

function explanationOf({ uid, explanation, technicalDetail: detail, stalled }, className = stalled ? "error" : "") {
  const folded = detail && technicalDetail(detail);
  if (folded) {
    folded.open = openDetails.has(uid);
    folded.ontoggle = () => (folded.open ? openDetails.add(uid) : openDetails.delete(uid));
  }
  return element("div", {}, element("p", { className }, explanation), folded);
}

function backupProblemOf({ uid, backups }) {
  const { problem: explanation, technicalDetail } = backups ?? {};
  return explanation && explanationOf({ uid: `${uid} backups`, explanation, technicalDetail }, "caution");
}

function remarkOn(session) {
  const { comingStop, suspendedBy } = session;
  if (session.stalled) return explanationOf(session);
  if (STOPPED[session.reason]) return element("p", {}, `It ${STOPPED[session.reason]}.`);
  if (session.reason === "UserLimitReached") return element("p", {}, WAITS_FOR_A_SEAT);
  if (isCheckpointing(session)) return explanationOf(session);
  if (comingStop) {
    return element("p", { className: "caution" }, warningOf(comingStop.reason, `at ${moment(comingStop.at)}`, session));
  }
  if (session.reason && !SELF_EVIDENT.includes(session.reason)) return explanationOf(session);
  if (suspendedBy && isStopped(session)) {
    const verb = session.phase === "Hibernated" ? "Hibernated" : session.reason === "Stopped" ? "Stopped" : "Suspended";
    return element("p", {}, `${verb} by ${session.suspendedByMe ? "you" : suspendedBy}.`);
  }
  if (session.lostPrograms) return element("p", {}, session.lostPrograms);
  if (session.restartRequired) return element("p", {}, "Changes are waiting. Restart it to apply them.");
  return session.reason === "Busy" && explanationOf(session);
}

/** On a phone, this button unfolds the rarer ones. Wider screens show them all, and hide this one. */
function moreButton(uid) {
  const more = button("More", () => {
    if (!openButtons.delete(uid)) openButtons.add(uid);
    more.ariaExpanded = String(openButtons.has(uid));
  }, "quiet more");
  more.ariaExpanded = String(openButtons.has(uid));
  return more;
}

/** Besides the API's fields, `session` has `place`, `mayLock` and `suspendedByMe`. */
export function desktopRow(session, actions) {
  const { label, tone } = statusOf(session), running = session.phase === "Running";
  const size = session.homeSize && `${formatSize(session.homeSize)} `;
  const home = session.home === "Temporary" ? `${size ?? ""}temporary home` : size && `${size}home`;
  const what = [session.role !== "Owner" && session.user, session.displayName, ...describeResources(session), home, session.place];
  const when = joinFacts([
    running && session.startTime && `Running since ${moment(session.startTime)}`,
    session.schedule,
    session.keepAwakeUntil && `Kept awake until ${moment(session.keepAwakeUntil)}`,
    session.expiresAt && `${isExpired(session) ? "Expired" : "Expires"} ${moment(session.expiresAt)}`,
    session.deletesAt && `To be deleted ${moment(session.deletesAt)}`,
    session.backups && (session.backups.lastTime ? `Backed up ${moment(session.backups.lastTime)}` : "Not backed up yet"),
    session.activeShares && `Shared with ${session.activeShares}`,
  ]);
  const act = (text, action, className = "quiet rare") => button(text, () => action(session), className);
  const stopped = isStopped(session), mine = inCharge(session), usable = !isExpired(session) && !session.locked;
  // Suspend and Hibernate turn a schedule off, so a scheduled desktop gets Stop first, which hibernates where it can.
  const scheduled = Boolean(session.nextScheduledStart), nextStart = stopped && usable && describeNextStart(session);
  const halt = scheduled ? act("Stop", actions.stop, "quiet") : act("Suspend", actions.suspend, "quiet");
  const others = describeOthers(session), files = describeFiles(session, "comingStop");
  // A temporary home is named among the facts, and the warning of a coming stop has these sentences already.
  const cautions = session.comingStop ? [] : [session.home !== "Temporary" && files.text, session.restoreProblem];
  return element("li", { className: "desktop" },
    tile(session.template, session.protocol),
    element("div", { className: "about" },
      element("div", { className: "heading" },
        element("h3", {}, session.title),
        element("span", { className: `badge ${tone}` }, label),
        session.access === "View" && element("span", { className: "badge" }, "View only"),
        session.held && element("span", { className: "badge" }, "On hold")),
      element("p", { className: "muted" }, joinFacts(what)),
      when && element("p", { className: "muted" }, when),
      ...cautions.map((text) => text && element("p", { className: "caution" }, text)).filter(Boolean),
      backupProblemOf(session),
      others && element("p", {}, others),
      remarkOn(session),
      nextStart && element("p", { className: session.scheduleIsOff ? "caution" : "" }, nextStart)),
    label !== "Deleting" && element("div", { className: "buttons", role: "group", ariaLabel: session.title },
      mine && usable && (stopped ? act("Start", actions.start, "quiet") : halt),
      session.mayLock && (session.locked ? act("Unlock owner", actions.unlock, "quiet") : act("Lock owner", actions.lock, "quiet")),
      mine && moreButton(session.uid),
      mine && !stopped && scheduled && act("Suspend", actions.suspend),
      mine && label === "Running" && !scheduled && session.canHibernate && act("Hibernate", actions.hibernate),
      mine && !stopped && act("Restart", actions.restart),
      mine && act("Settings", actions.settings),
      mine && (session.mayShare.length || session.sharedWith?.length) && act("Share", actions.share),
      session.backups?.canRestore && act("Restore files", actions.restore),
      mine && !session.held && act("Delete", actions.remove),
      session.access && usable && (mine || !stopped) && element("a", { className: "button primary", href: session.path }, "Open")));
}

export function templateCard(template, actions) {
  const facts = [...describeResources(template), `${formatSize(template.homeSize)} home`];
  return element("li", { className: "template" },
    element("div", { className: "heading" }, tile(template.name, template.protocol), element("h3", {}, template.displayName)),
    template.description && element("p", {}, template.description),
    element("p", { className: "facts" }, joinFacts(facts)),
    template.homeWarning && element("p", { className: "caution" }, template.homeWarning),
    template.reusesHome && element("p", { className: "note" }, `It starts with your kept home "${template.suggestedName}", and its files.`),
    element("div", { className: "buttons", role: "group", ariaLabel: template.displayName },
      button("Start", () => actions.launch(template), "primary"),
      button("Options", () => actions.customise(template))));
}
