// Whether a person has just asked for this page. Only then may it start a desktop, or leave for a sign-in.

/** Hands "nobody asked for this" on to the next page. */
export const UNASKED = "#unasked";

export const navigationType = performance.getEntriesByType("navigation")[0]?.type;

export const deliberate =
  navigationType === "navigate" &&
  document.visibilityState === "visible" &&
  !document.wasDiscarded &&
  !history.state?.seen &&
  location.hash !== UNASKED;

// A restored tab keeps its history's state, whatever the browser calls the navigation.
history.replaceState({ ...history.state, seen: true }, "");
