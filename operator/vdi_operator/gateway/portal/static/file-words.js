// Writes the sizes, counts and paths of files as people read them.

const UNITS = ["KiB", "MiB", "GiB", "TiB"];

/** @param {number} number @param {string} noun */
export const countOf = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function formatBytes(bytes) {
  if (bytes < 1024) return countOf(bytes, "byte");
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), UNITS.length);
  const number = bytes / 1024 ** power;
  return `${number.toFixed(number < 10 ? 1 : 0)} ${UNITS[power - 1]}`;
}

/** @param {import("./file-api.js").Path} folder */
export const describeFolder = (folder) =>
  folder.length ? `the folder “${folder.map(({ name }) => name).join("/")}”` : "the home folder";
