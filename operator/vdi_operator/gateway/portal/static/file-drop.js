// Takes files that are dropped anywhere on the viewer. Left to itself, the browser would open them in its place.

import { element, icon, setText } from "./dom.js";
import { dropped } from "./file-sources.js";
import { describeFolder } from "./file-words.js";
import { notifyBriefly } from "./notices.js";

/**
 * @typedef {object} Target
 * @property {() => string | null} refusal Why files cannot be uploaded now.
 * @property {() => import("./file-api.js").Path} folder
 * @property {(source: import("./file-sources.js").Source) => void} upload
 */

/** @param {Target} target */
export function acceptDrops({ refusal, folder, upload }) {
  const [headline, detail] = [element("h2"), element("p")];
  const message = element("div", { className: "message" }, icon("upload"), headline, detail);
  const hint = element("div", { id: "drop-hint", hidden: true }, message);
  document.body.append(hint);

  function hide() {
    hint.hidden = true;
    setText(detail, "");
  }

  /** @param {DragEvent} event */
  function show(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.dataTransfer.dropEffect = "copy";
    const reason = refusal();
    setText(headline, reason ? "Files cannot be uploaded" : "Drop to upload");
    setText(detail, reason ?? `Files and folders go to ${describeFolder(folder())}.`);
    hint.classList.toggle("refused", Boolean(reason));
    hint.hidden = false;
  }

  addEventListener("dragenter", show);
  addEventListener("dragover", show);
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || hide());
  // A drag causes no pointer events, so this one means that a drag has ended without a word to the page.
  addEventListener("pointermove", () => hint.hidden || hide(), true);
  addEventListener("drop", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    hide();
    const reason = refusal();
    if (reason) notifyBriefly("files-refused", `Nothing was uploaded. ${reason}`);
    else upload(dropped(event.dataTransfer));
  });
}
