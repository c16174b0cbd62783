// The frame of every dialog. A dialog stays open if the gateway refuses, with the reason beside the field at fault.

import { ApiError } from "./api.js";
import { button, element, refocus } from "./dom.js";

/**
 * Folds away the cluster's own words, which help an administrator and few others.
 * @param {string} text
 * @returns {HTMLDetailsElement}
 */
export const technicalDetail = (text) =>
  element("details", {}, element("summary", {}, "Technical detail"), element("p", {}, text));

/**
 * @typedef {object} Question
 * @property {string} title Also the dialog's accessible name.
 * @property {(Node | false | null)[]} content
 * @property {Node} [footer] Stays in view with the buttons while `content` scrolls.
 * @property {import("./fields.js").Field[]} [fields] The fields in `content` and `footer`.
 * @property {string | false} confirm The label of the button that submits, if there is one.
 * @property {string} [cancel]
 * @property {boolean} [danger]
 * @property {boolean} [stayOpen]
 * @property {() => Promise<unknown>} submit
 * @property {() => void} [afterwards] Runs once `submit` has succeeded and the dialog has closed.
 */

/**
 * Returns `attempt`, which runs another request with the same error handling as `submit`.
 * @param {Question} question
 */
export function ask(question) {
  const { title, content, fields = [], confirm, cancel = "Cancel", danger, stayOpen, submit, afterwards } = question;
  const problem = element("div", { className: "error", role: "alert" });
  const buttons = [
    button(cancel, () => dialog.close(), ""),
    confirm && element("button", { className: danger ? "danger" : "primary" }, confirm),
  ];
  const form = element(
    "form",
    { noValidate: true, oninput: () => problem.replaceChildren() },
    element("h2", {}, title),
    element("div", { className: "content" }, ...content),
    question.footer ?? false,
    problem,
    element("div", { className: "buttons" }, ...buttons),
  );
  /** @type {HTMLDialogElement} */
  const dialog = element("dialog", { ariaLabel: title }, form);
  const opener = document.activeElement;
  let [busy, succeeded] = [false, false];

  /** @param {ApiError} error */
  function showRefusal({ field: path, message, detail }) {
    const field = fields.find(({ paths, node }) => paths.includes(path) && !node.hidden);
    if (field) return field.refuse(message);
    problem.replaceChildren(message, detail ? technicalDetail(detail) : "");
  }

  /** @param {() => Promise<unknown>} request */
  async function attempt(request) {
    if (busy) return;
    busy = true;
    problem.replaceChildren();
    for (const field of fields) field.clearRefusal();
    try {
      await request();
      succeeded = true;
      if (!stayOpen) dialog.close();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      showRefusal(error);
    } finally {
      busy = false;
    }
  }

  dialog.onclose = () => {
    dialog.remove();
    refocus(opener);
    if (succeeded) afterwards?.();
  };
  form.onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(submit);
  };
  // A dialog opens after a request, so a double click asks for it twice.
  if (!document.querySelector("dialog[open]")) {
    document.body.append(dialog);
    dialog.showModal();
  }
  return attempt;
}
