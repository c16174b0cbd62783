// The fields of the portal's forms. Each has a label, a hint, and a place for the refusal that concerns it.

import { element } from "./dom.js";

let lastId = 0;

/** @template {HTMLInputElement | HTMLSelectElement} [Control=HTMLInputElement | HTMLSelectElement] */
export class Field {
  /**
   * @param {string} label
   * @param {Control} control
   * @param {string[]} paths The values of an API error's `field` that are about this control.
   */
  constructor(label, control, ...paths) {
    control.id = `field-${++lastId}`;
    this.label = label;
    this.control = control;
    this.paths = paths;
    /** @type {HTMLElement} */
    this.refusal = element("p", { id: `${control.id}-refusal`, className: "error", role: "alert" });
    /** @type {HTMLElement} */
    this.hint = element("p", { id: `${control.id}-hint`, className: "hint" });
    /** @type {HTMLElement} */
    this.node = element("div", { className: "field" }, element("label", { htmlFor: control.id }, label));
    this.node.append(control, this.refusal, this.hint);
    control.setAttribute("aria-describedby", `${this.refusal.id} ${this.hint.id}`);
    control.addEventListener("input", () => this.clearRefusal());
  }

  get value() {
    return this.control.value.trim();
  }

  /** Sets the value as if the person had typed it. @param {string} value */
  enter(value) {
    this.control.value = value;
    this.control.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** @param {string} message */
  refuse(message) {
    this.refusal.textContent = message;
    this.control.setAttribute("aria-invalid", "true");
    this.control.focus();
    this.node.scrollIntoView({ block: "nearest" });
  }

  clearRefusal() {
    this.refusal.textContent = "";
    this.control.removeAttribute("aria-invalid");
  }
}

/** @returns {HTMLInputElement} */
export const input = (properties = {}) =>
  element("input", { autocapitalize: "off", autocomplete: "off", spellcheck: false, ...properties });

/**
 * @param {string[][]} options Pairs of a text and a value.
 * @returns {HTMLSelectElement}
 */
export const select = (options) => element("select", {}, ...options.map(([text, value]) => new Option(text, value)));

/** @param {Field[]} fields @returns {HTMLElement} */
export const grid = (fields) => element("div", { className: "fields" }, ...fields.map((field) => field.node));

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const browserTimeZone = ownZone === "Etc/Unknown" ? undefined : ownZone;

/** A text field with suggestions, because a search for a city is quicker than a list of 400. */
export function timeZoneField(value = "") {
  const field = new Field("Time zone", input({ value, placeholder: "UTC" }), "timeZone");
  const zones = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  const list = element("datalist", { id: `${field.control.id}-zones` }, ...[...zones].map((zone) => new Option(zone)));
  field.control.setAttribute("list", list.id);
  field.hint.textContent = "Type a city, and choose from the list.";
  field.node.append(list);
  return field;
}
