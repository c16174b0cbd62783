// Keeps each list's search and page in the browser's history entry, so that Back and a reload return to them.
// An entry names its user, because the next person at this browser must not find what the last one looked for.

/** @typedef {{search: string, list: string, position: Record<string, string>}} Place */

/** Unknown until the gateway's first message. @type {string | undefined} */
let user;

const isSomeoneElses = () => Boolean(user && history.state?.user && history.state.user !== user);

/** @param {string} name @returns {Place | undefined} */
export const recallPlace = (name) => (isSomeoneElses() ? undefined : history.state?.places?.[name]);

/** @param {string} name @param {Place | undefined} place */
export function rememberPlace(name, place) {
  const places = { ...(!isSomeoneElses() && history.state?.places), [name]: place };
  history.replaceState({ ...history.state, user: user ?? history.state?.user, places }, "");
}

/** Returns false if the places that were recalled so far are another person's. @param {string} name */
export function claimPlaces(name) {
  if (user === name) return true;
  user = name;
  if (isSomeoneElses()) return false;
  history.replaceState({ ...history.state, user }, "");
  return true;
}
