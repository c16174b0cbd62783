// The banner that counts down to a stop. The gateway pushes each warning, so nothing is polled.

import { api, pathOf } from "./api.js";
import { byId, dismiss, element, notify, setText } from "./dom.js";
import { warningOf } from "./stops.js";

const TICK_MS = 250, WHEN = "{when}";

let ticker, current;

function clock(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds % 60)}`;
}

export function showWarning(stop, session) {
  // The gateway repeats a warning with each other change, which must not bring back a dismissed banner.
  const previous = current;
  current = stop && `${stop.reason} ${stop.at}`;
  if (current === previous) return;
  clearInterval(ticker);
  byId("warning").hidden = !stop;
  dismiss("keep-working");
  if (!stop) return;
  // A screen reader does not announce each change of a timer.
  const timer = element("strong", { role: "timer" }), end = performance.now() + stop.seconds * 1000;
  const tick = () => setText(timer, clock(end - performance.now()));
  tick();
  ticker = setInterval(tick, TICK_MS);
  const write = (latest) => {
    const [before, ...after] = warningOf(stop.reason, `in ${WHEN}`, latest).split(WHEN);
    byId("warning-text").replaceChildren(before, timer, after.join(WHEN));
  };
  write(session);
  // `session` is as old as the connection, and what a stop loses may have changed since.
  const shown = current;
  api("GET", pathOf(session)).then((latest) => current === shown && write(latest), () => {});
  byId("keep-working").hidden = stop.reason !== "Idle" || session.access !== "Control";
  byId("keep-working").onclick = () => keepWorking(session);
}

/** The banner goes when the operator has withdrawn the warning, and not before. */
async function keepWorking(session) {
  dismiss("keep-working");
  await api("POST", `${pathOf(session)}/keep-working`).catch((error) => notify("keep-working", error.message));
}

byId("dismiss-warning").onclick = () => (byId("warning").hidden = true);
