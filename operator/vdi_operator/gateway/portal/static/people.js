// Shows who else is connected to the desktop, and says when someone joins.

import { byId, dismiss, element, setText } from "./dom.js";
import { notifyBriefly } from "./notices.js";

/** @typedef {import("./live.js").Connected} Connected */

/** @type {Record<string, string>} */
const ROLES = { Owner: "owner", Manager: "administrator", Observer: "administrator", Guest: "guest" };
const UNKNOWN = "Cannot tell who is connected";

/** The last list that the gateway could give. It outlasts a reconnect. @type {string[] | null} */
let known = null;

/** @param {Connected} person */
const describe = ({ user, role, access }) =>
  `${user} (${ROLES[role]}, ${access === "Control" ? "in control" : "watching"})`;

/** @param {Connected[] | null} connected Null while it is not known. */
export function showPeople(connected) {
  const others = connected && [...new Set(connected.filter(({ you }) => !you).map(describe))];
  const lines = others ?? [UNKNOWN];
  const count = others?.length ? `${others.length} ${others.length === 1 ? "other" : "others"}: ` : "";
  const summary = /** @type {HTMLElement} */ (byId("show-people"));
  setText(summary, count + lines.join(", "));
  summary.hidden = !lines.length;
  const rows = lines.length ? lines : ["Nobody else is connected"];
  byId("people")?.replaceChildren(...rows.map((line) => element("li", {}, line)));
  if (!others) return;

  for (const person of known ?? []) if (!others.includes(person)) dismiss(`joined-${person}`);
  for (const person of others) {
    if (known && !known.includes(person)) notifyBriefly(`joined-${person}`, `${person} has joined.`);
  }
  known = others;
}
