// The fields for CPU, memory, GPUs and a home's size, which show a template's limit and a few choices within it.

import { button, element } from "./dom.js";
import { Field, input } from "./fields.js";
import { amount, formatNumber, formatSize } from "./format.js";

/** @typedef {"cpu" | "memory" | "gpu" | "homeSize"} Kind */
/** @typedef {Partial<Record<Kind, string | number | null>>} Sizes */

const DOUBLINGS = [1, 2, 4, 8, 16, 32, 64, 128, 256];

const KINDS = {
  cpu: { label: "CPU", path: "resources.cpu", format: formatNumber, steps: DOUBLINGS },
  memory: { label: "Memory", path: "resources.memory", format: formatSize, steps: DOUBLINGS.map((n) => `${n}Gi`) },
  gpu: { label: "GPUs", path: "resources.gpu", format: formatNumber, steps: [0, ...DOUBLINGS] },
  homeSize: {
    label: "Home size",
    path: "persistence.size",
    format: formatSize,
    steps: [5, 10, 20, 50, 100, 200, 500].map((n) => `${n}Gi`),
  },
};

/** @extends {Field<HTMLInputElement>} */
export class SizeField extends Field {
  /**
   * @param {Kind} kind
   * @param {Sizes} current The sizes of an existing desktop. An empty field stands for the template's default.
   */
  constructor(kind, current = {}) {
    const { label, path, format } = KINDS[kind];
    const value = current[kind] == null ? "" : format(current[kind]);
    super(label, input({ value, inputMode: format === formatNumber ? "decimal" : "text" }), path);
    this.kind = kind;
    this.initial = value;
    /** @type {HTMLElement} */
    this.choices = element("div", { className: "choices", role: "group", ariaLabel: `${label} choices` });
    this.hint.after(this.choices);
    this.control.addEventListener("input", () => this.#markChoice());
  }

  /**
   * Shows a template's default and limit.
   * @param {Sizes} defaults
   * @param {Sizes} limits
   * @param {string | null} least The smallest size to offer.
   */
  follow(defaults, limits, least = null) {
    const { format, steps } = KINDS[this.kind];
    const [usual, most] = [defaults[this.kind], limits[this.kind]];
    this.control.placeholder = usual == null ? "" : format(usual);
    this.hint.textContent = most == null ? "" : `At most ${format(most)}.`;
    this.clearRefusal();
    const choices = most == null ? [] : choicesUpTo(most, least ?? usual ?? steps[0], steps).map(format);
    this.choices.replaceChildren(...choices.map((text) => button(text, () => this.enter(text), "")));
    this.choices.hidden = choices.length < 2;
    // Most templates have nothing to do with GPUs.
    if (this.kind === "gpu") this.node.hidden = !usual && !most && !Number(this.initial) && !Number(this.value);
    this.#markChoice();
  }

  /** What the API takes for this field. Null stands for the template's default. */
  get wanted() {
    return this.kind === "gpu" && /^\d+$/.test(this.value) ? Number(this.value) : this.value || null;
  }

  #markChoice() {
    for (const choice of this.choices.children) {
      choice.setAttribute("aria-pressed", String(choice.textContent === (this.value || this.control.placeholder)));
    }
  }
}

/**
 * Both ends of the range, and at most two steps between them.
 * @param {string | number} most
 * @param {string | number} least
 * @param {(string | number)[]} steps
 */
function choicesUpTo(most, least, steps) {
  if (!(amount(least) < amount(most))) return [];
  const between = steps.filter((step) => amount(step) > amount(least) && amount(step) < amount(most));
  const spread = [1, 2].map((thirds) => between[Math.floor((between.length * thirds) / 3)]);
  return [least, ...new Set(between.length ? spread : []), most];
}

/** @param {Sizes} [current] */
export const resourceFields = (current) => [
  new SizeField("cpu", current),
  new SizeField("memory", current),
  new SizeField("gpu", current),
];

/** The `resources` of a request, or undefined if there are no fields. @param {SizeField[]} fields */
export const resourcesOf = (fields) =>
  fields.length ? Object.fromEntries(fields.map((field) => [field.kind, field.wanted])) : undefined;
