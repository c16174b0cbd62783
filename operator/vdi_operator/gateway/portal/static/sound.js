/** @param {import("./features.js").Desktop} _desktop */
export function attachSound(_desktop) {}
