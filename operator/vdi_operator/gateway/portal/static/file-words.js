// Writes the sizes, counts and paths of files as people read them.

const UNITS = ["KiB", "MiB", "GiB", "TiB"];
const LETTERS_AT_EACH_END = 30;

/** @param {number} number @param {string} noun */
export const countOf = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function formatBytes(bytes) {
  if (bytes < 1024) return countOf(bytes, "byte");
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), UNITS.length);
  const number = bytes / 1024 ** power;
  return `${number.toFixed(number < 10 ? 1 : 0)} ${UNITS[power - 1]}`;
}

/** Leaves out the middle of a long name or path, as its two ends tell the most. @param {string[]} names */
export function quoted(...names) {
  const letters = [...names.join("/")];
  const surplus = letters.length - 2 * LETTERS_AT_EACH_END;
  if (surplus > 1) letters.splice(LETTERS_AT_EACH_END, surplus, "…");
  return `“${letters.join("")}”`;
}

/** @param {import("./file-api.js").Path} folder */
export const describeFolder = (folder) =>
  folder.length ? `the folder ${quoted(...folder.map(({ name }) => name))}` : "the home folder";
