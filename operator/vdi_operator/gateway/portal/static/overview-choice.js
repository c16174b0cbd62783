// Which sessions Overview shows, and whether as a list or as thumbnails. Both choices are in the page's address, such
// as #overview?view=thumbnails&selector=course%3Dphysics, so that they can be bookmarked.

import { ApiError, api } from "./api.js";
import { byId, element, setText } from "./dom.js";

const OVERVIEW = "#overview";
const ROSTER_LABEL = "vdi-operator.dev/roster";

const selectorInput = /** @type {HTMLInputElement} */ (byId("selector"));
const rosterSelect = /** @type {HTMLSelectElement} */ (byId("roster"));

/** The selector that the field was last given. A redraw must not undo what is being typed. @type {string | null} */
let drawnSelector = null;
/** @type {string[]} */
let rosters = [];
/** @type {string | null} */
let refusal = null;

const chosen = () => new URLSearchParams(location.hash.slice(OVERVIEW.length));
const selector = () => chosen().get("selector") ?? "";

export const wantsOverview = () => location.hash.split("?")[0] === OVERVIEW;

export const wantsThumbnails = () => wantsOverview() && chosen().get("view") === "thumbnails";

/** @param {Record<string, string>} changes */
function addressWith(changes) {
  const entries = Object.entries({ ...Object.fromEntries(chosen()), ...changes }).filter(([, value]) => value);
  return entries.length ? `${OVERVIEW}?${new URLSearchParams(entries)}` : OVERVIEW;
}

/** Lists the sessions that the selector matches. One that the gateway refuses matches none, and the field says why. */
export async function listSelected() {
  const query = new URLSearchParams({ all: "true", ...(selector() && { labelSelector: selector() }) });
  try {
    const answer = await api("GET", `/sessions?${query}`);
    [rosters, refusal] = [answer.rosters ?? [], null];
    return answer.items;
  } catch (error) {
    if (!(error instanceof ApiError && error.field === "labelSelector")) throw error;
    refusal = error.message;
    return [];
  }
}

export function drawChoice() {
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
  [rosters, refusal] = [[], null];
  drawChoice();
}

for (const field of [selectorInput, rosterSelect]) {
  field.onchange = () => location.assign(addressWith({ selector: field.value.trim() }));
}
// The button that clears a search field sends no "change".
selectorInput.oninput = () => selectorInput.value || location.assign(addressWith({ selector: "" }));
