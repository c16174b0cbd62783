/** @param {import("./features.js").Desktop} _desktop */
export function attachMicrophone(_desktop) {}
