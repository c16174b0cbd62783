// The notice that the portal may be out of date. Once dismissed, it stays away until the next outage.

import { byId, dismiss, notify, setText } from "./dom.js";

let wasShown = false;

/** Each failed attempt to reconnect calls this again. @param {string | null} text Null ends the outage. */
export function showOutage(text) {
  const notice = byId("notice-offline");
  if (!text) dismiss("offline");
  // A new notice for each new cause would take Dismiss from under the pointer or the keyboard.
  else if (notice) setText(notice.firstChild, text);
  else if (!wasShown) notify("offline", text);
  wasShown = Boolean(text);
}
