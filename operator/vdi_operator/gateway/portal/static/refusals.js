// The notice for a button's request that failed. It stays only as long as its cause may.

import { ApiError } from "./api.js";
import { dismiss, notify } from "./dom.js";

/** @typedef {{uid: string, phase: string, reason: string | null, expiresAt: string | null}} State */

/** @type {((sessions: State[]) => boolean) | null} */
let stillHolds = null;

/**
 * @param {unknown} error
 * @param {State[]} sessions The sessions as they were at the request.
 * @param {string} [uid] The session that the request was about. Without it, the cause is taken to be the set of
 *   sessions, as it is for the limit on their number and for a name that is taken.
 */
export function showRefusal(error, sessions, uid) {
  if (!(error instanceof ApiError)) throw error;
  const stateOf = (/** @type {State[]} */ all) => {
    const one = all.find((session) => session.uid === uid);
    return JSON.stringify(uid ? [one?.phase, one?.reason, one?.expiresAt] : all.map((session) => session.uid));
  };
  const before = stateOf(sessions);
  stillHolds = (now) => error.status !== 0 && stateOf(now) === before;
  notify("refusal", error.message);
}

export function clearRefusal() {
  stillHolds = null;
  dismiss("refusal");
}

/** Call it with each list that the gateway has just given. @param {State[]} sessions */
export function reviewRefusal(sessions) {
  if (stillHolds && !stillHolds(sessions)) clearRefusal();
}
