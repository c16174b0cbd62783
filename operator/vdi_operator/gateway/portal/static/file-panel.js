/** @param {import("./features.js").Desktop} _desktop */
export function attachFilePanel(_desktop) {}
