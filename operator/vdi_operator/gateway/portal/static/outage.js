// The notice that the portal may be out of date. Once dismissed, it stays away until the next outage.

import { byId, dismiss, notify } from "./dom.js";

let wasShown = false;

/** Each failed attempt to reconnect calls this again. @param {string | null} text Null ends the outage. */
export function showOutage(text) {
  const isDismissed = wasShown && !byId("notice-offline");
  wasShown = Boolean(text);
  if (!text) dismiss("offline");
  else if (!isDismissed) notify("offline", text);
}
