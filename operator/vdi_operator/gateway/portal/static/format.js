// Writes the API's quantities and times as people read them. The gateway parses what people type.

/** @type {Record<string, number>} */
const UNITS = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40 };

/**
 * The number of cores or bytes in a Kubernetes quantity. NaN for a spelling that is not in `UNITS`.
 * @param {string | number} quantity
 */
export function amount(quantity) {
  const [, number, unit] = /^([\d.]+)([A-Za-z]*)$/.exec(String(quantity)) ?? [];
  return Number(number) * (unit ? UNITS[unit] : 1);
}

/** Typing the result gives the same size. @param {string | number} quantity */
export const formatSize = (quantity) => String(quantity).replace(/([KMGTP]i)$/, " $1B");

/** @param {string | number} quantity */
export function formatNumber(quantity) {
  const number = amount(quantity);
  return String(Number.isNaN(number) ? quantity : Number(number.toFixed(3)));
}

/** @param {string | number} quantity @param {string} noun */
const count = (quantity, noun) => `${formatNumber(quantity)} ${noun}${amount(quantity) === 1 ? "" : "s"}`;

/** @param {{cpu: string | null, memory: string | null, gpu: number | null}} resources */
export const describeResources = ({ cpu, memory, gpu }) => [
  cpu && count(cpu, "CPU"),
  memory && `${formatSize(memory)} memory`,
  gpu && count(gpu, "GPU"),
];

/** Joins the facts that are set into one line. @param {unknown[]} facts */
export const joinFacts = (facts) => facts.filter(Boolean).join(" · ");

/** @param {string[]} words */
export const listOf = (words) => new Intl.ListFormat("en-GB").format(words);

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} hours */
export const hoursFromNow = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().replace(/\.\d+/, "");

/**
 * Names the people other than the caller who have the desktop open, each once. Null if there is nobody.
 * @param {import("./models.js").Session} session
 */
export function describeOthers({ connected }) {
  const others = (connected ?? []).filter(({ you }) => !you);
  const names = [...new Set(others.map(({ user }) => user))].map((name) => {
    const controls = others.some(({ user, access }) => user === name && access === "Control");
    return `${name} (${controls ? "full control" : "view only"})`;
  });
  return names.length ? `Connected now: ${listOf(names)}.` : null;
}
