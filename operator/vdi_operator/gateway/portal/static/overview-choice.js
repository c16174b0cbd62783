// Which sessions Overview shows, and whether as a list or as thumbnails. Both choices are in the page's address, such
// as #overview?view=thumbnails&selector=course%3Dphysics, so that they can be bookmarked.

import { byId, element, setText } from "./dom.js";

const OVERVIEW = "#overview";
const ROSTER_LABEL = "vdi-operator.dev/roster";
const ROWS_ON_A_PAGE = 50;
const TILES_ON_A_PAGE = 100;

const selectorInput = /** @type {HTMLInputElement} */ (byId("selector"));
const rosterSelect = /** @type {HTMLSelectElement} */ (byId("roster"));

/** The selector that the field was last given. A redraw must not undo what is being typed. @type {string | null} */
let drawnSelector = null;
/** The last selector that the gateway refused, and why. @type {{selector: string, message: string} | null} */
let refused = null;

const chosen = () => new URLSearchParams(location.hash.slice(OVERVIEW.length));
export const selector = () => chosen().get("selector") ?? "";

export const wantsOverview = () => location.hash.split("?")[0] === OVERVIEW;

export const wantsThumbnails = () => wantsOverview() && chosen().get("view") === "thumbnails";

/** @param {Record<string, string>} changes */
function addressWith(changes) {
  const entries = Object.entries({ ...Object.fromEntries(chosen()), ...changes }).filter(([, value]) => value);
  return entries.length ? `${OVERVIEW}?${new URLSearchParams(entries)}` : OVERVIEW;
}

/** A selector that the gateway has refused matches no session, and the field says why. */
export function selectorRefusal() {
  // A very long selector in the address would make a request that the gateway cannot even read.
  if (selector().length > selectorInput.maxLength) {
    return `A label selector can have at most ${selectorInput.maxLength.toLocaleString("en")} characters.`;
  }
  return refused?.selector === selector() ? refused.message : null;
}

/** @param {string} message */
export function refuseSelector(message) {
  refused = { selector: selector(), message };
}

/** A refused selector is left out, so that the rest of the page still gets its updates. */
export const overviewQuery = () => ({
  view: "overview",
  limit: String(wantsThumbnails() ? TILES_ON_A_PAGE : ROWS_ON_A_PAGE),
  ...(selector() && !selectorRefusal() && { labelSelector: selector() }),
});

/** @param {string[]} rosters */
export function drawChoice(rosters) {
  const refusal = selectorRefusal();
  if (drawnSelector !== selector()) selectorInput.value = drawnSelector = selector();
  selectorInput.ariaInvalid = String(Boolean(refusal));
  setText(byId("selector-problem"), refusal ?? "");

  const offered = [["All", ""], ...rosters.map((name) => [name, `${ROSTER_LABEL}=${name}`])];
  if (!offered.some(([, value]) => value === selector())) offered.push(["By label", selector()]);
  // Replacing the options would close the list under the pointer.
  if (String(offered) !== String([...rosterSelect.options].map(({ text, value }) => [text, value]))) {
    rosterSelect.replaceChildren(...offered.map(([text, value]) => element("option", { value }, text)));
  }
  if (rosterSelect.value !== selector()) rosterSelect.value = selector();
  /** @type {HTMLElement} */ (byId("roster-field")).hidden = !rosters.length;

  for (const link of /** @type {HTMLElement} */ (byId("layouts")).querySelectorAll("a")) {
    const view = link.dataset.view ?? "";
    link.href = addressWith({ view });
    link.ariaCurrent = Boolean(view) === wantsThumbnails() ? "page" : null;
  }
}

/** The next person at this browser must not find the names of the last one's classes. */
export function forgetChoice() {
  refused = null;
  drawChoice([]);
}

for (const field of [selectorInput, rosterSelect]) {
  field.onchange = () => location.assign(addressWith({ selector: field.value.trim() }));
}
// The button that clears a search field sends no "change".
selectorInput.oninput = () => selectorInput.value || location.assign(addressWith({ selector: "" }));
