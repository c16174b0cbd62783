// The words for why a desktop has stopped, or is about to.

import { describeFiles } from "./files.js";
import { moment } from "./format.js";

/** By reason. Each follows the desktop's name. */
export const STOPPED = {
  LoggedOut: "stopped at a log-out",
  Idle: "stopped because it was not in use",
  TimedOut: "stopped at its time limit",
  Expired: "has expired",
  Locked: "stopped because its owner is locked out",
};

export const WAITS_FOR_A_SEAT =
  "Its owner already runs as many desktops as one person may. It starts when one of those is suspended.";

/** What a desktop's schedule does once it has stopped. Empty if there is nothing to say. */
export function describeNextStart({ scheduleIsOff, nextScheduledStart }) {
  if (scheduleIsOff) return "Its schedule is off until someone starts it.";
  return nextScheduledStart ? `It starts by itself on ${moment(nextScheduledStart)}, or sooner if it is opened.` : "";
}

const WARNINGS = {
  Idle: (when) => `This desktop is not in use, and stops ${when}.`,
  TimedOut: (when) => `This desktop reaches its time limit and stops ${when}. Save your work.`,
  Expired: (when) => `This desktop expires ${when}, and cannot be started after that. Save your work.`,
};

export function warningOf(reason, when, session) {
  const warning = WARNINGS[reason]?.(when) ?? `This desktop stops ${when}.`;
  // Only an idle stop hibernates, so only then might someone count on getting their programs back.
  const programs = reason === "Idle" && session.restoreProblem;
  return [warning, programs, describeFiles(session, "comingStop").text].filter(Boolean).join(" ");
}
