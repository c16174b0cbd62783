// The notice that shows an upload's progress and asks its questions.
//
// A question is not a modal dialog. It can come minutes after the drop, while the person types on the desktop, and
// their next key would answer it.

import { button, byId, element, setText } from "./dom.js";

/**
 * @typedef {object} Question
 * @property {string} text
 * @property {string[]} choices The first must lose nothing.
 * @property {string | false} forAll The label of a checkbox that makes the answer stand for later questions.
 * @property {boolean} [isError]
 */

/** @typedef {{choice: string, forAll: boolean}} Answer */

export class UploadCard {
  #title = element("p");
  // A screen reader would read out each change of the figures.
  #figures = element("p", { className: "muted", ariaLive: "off" });
  #bar = element("progress", { ariaLabel: "Upload progress" });
  #question = element("div", { className: "question", role: "group", ariaLabel: "Question", hidden: true });
  #node;
  /** @type {((choice: string) => void) | null} Answers the open question. */
  answer = null;

  /** @param {() => void} cancel */
  constructor(cancel) {
    const status = element("div", { className: "status" }, this.#title, this.#bar, this.#figures);
    const stop = Object.assign(button("Cancel", cancel), { ariaLabel: "Cancel upload" });
    this.#node = element("div", { className: "notice upload" }, status, stop, this.#question);
    // A click on a notice gives the keyboard to the desktop, which is too soon while there is more to do here.
    this.#node.onclick = (/** @type {Event} */ event) => {
      const inPanel = !byId("files")?.hidden;
      if (inPanel || !(event.target instanceof HTMLButtonElement)) event.stopPropagation();
      if (inPanel && document.activeElement === document.body) byId("files")?.focus();
    };
    byId("notices")?.append(this.#node);
  }

  /** @param {string} title @param {string} figures @param {number} [fraction] */
  show(title, figures, fraction) {
    setText(this.#title, title);
    setText(this.#figures, figures);
    if (fraction !== undefined) this.#bar.value = fraction;
  }

  /** @param {Question} question @returns {Promise<Answer>} */
  ask({ text, choices, forAll, isError }) {
    const box = element("input", { type: "checkbox" });
    const buttons = choices.map((choice, index) => {
      // The next question takes this one's place at once, so a double click would replace a second file unasked.
      const answer = (/** @type {MouseEvent} */ { detail }) =>
        (choice === "Replace" && detail > 1) || this.answer?.(choice);
      return button(choice, answer, index ? "" : "primary");
    });
    this.#question.replaceChildren(
      element("p", { className: isError ? "error" : "" }, text),
      forAll ? element("label", { className: "check" }, box, forAll) : "",
      element("div", { className: "buttons" }, ...buttons),
    );
    this.#question.hidden = false;
    this.#question.scrollIntoView({ block: "nearest" });
    if (document.activeElement?.matches("#files, #files .upload-button")) buttons[0].focus();
    return new Promise((resolve) => {
      this.answer = (choice) => {
        this.answer = null;
        this.#question.replaceChildren();
        this.#question.hidden = true;
        resolve({ choice, forAll: box.checked });
      };
    });
  }

  remove() {
    this.#node.remove();
  }
}
