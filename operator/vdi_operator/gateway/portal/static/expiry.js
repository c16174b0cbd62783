// When a desktop would expire and be deleted under a template, so that a form can say so before it is sent.

import { moment } from "./format.js";

/** @typedef {{expiresAt: string | null, deletesAt: string | null}} Expiry */

/** @param {number} time */
const timeOrNull = (time) => (Number.isFinite(time) ? new Date(time).toISOString() : null);

/**
 * Mirrors `configured_expiry` in policy/expiry.py.
 * @param {import("./models.js").Template} template
 * @param {import("./models.js").Session} [session] Without one, the answer is for a desktop that is created now.
 * @returns {Expiry}
 */
export function expiryUnder({ maxLifetimeSeconds, deleteAfterExpirySeconds }, session) {
  const created = session ? Date.parse(session.created) : Date.now();
  const own = session?.ownExpiresAt ? Date.parse(session.ownExpiresAt) : Infinity;
  const expires = Math.min(own, created + (maxLifetimeSeconds ?? Infinity) * 1000);
  const deletes = expires + (deleteAfterExpirySeconds ?? Infinity) * 1000;
  return { expiresAt: timeOrNull(expires), deletesAt: timeOrNull(deletes) };
}

/** @param {Expiry} expiry */
export function describeExpiry({ expiresAt, deletesAt }) {
  const deletion = deletesAt ? ` It will be deleted on ${moment(deletesAt)}.` : "";
  return expiresAt && `It expires on ${moment(expiresAt)}, and cannot be started after that.${deletion}`;
}
