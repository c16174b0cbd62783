/** @param {import("./features.js").Desktop} _desktop */
export function attachDensity(_desktop) {}
