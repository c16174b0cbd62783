// A person's homes: the row for each, and the dialog that starts a desktop with a kept one.

import { ApiError } from "./api.js";
import { button, element, icon } from "./dom.js";
import { describeExpiry, expiryUnder } from "./expiry.js";
import { browserTimeZone, Field, grid, select, timeZoneField } from "./fields.js";
import { describeFiles } from "./files.js";
import { formatSize, joinFacts, moment } from "./format.js";
import { ask } from "./modal.js";
import { resourceFields, resourcesOf } from "./sizes.js";

/** @typedef {import("./models.js").Home} Home */

/** @param {Home} home */
function lastUse({ inUse, lastUsed, created }) {
  if (inUse) return "in use now";
  return lastUsed ? `last used ${moment(lastUsed)}` : `created ${moment(created)}`;
}

/** @param {Home} home */
export const describeHome = (home) => `"${home.title}" (${formatSize(home.size)}, ${lastUse(home)})`;

/**
 * @param {Home & {place?: string}} home `place` tells it from another home of the same title.
 * @param {(home: Home) => void} start
 */
export function homeRow(home, start) {
  const remark = home.session ? `It belongs to the desktop "${home.title}".` : home.unavailable;
  const about = element(
    "div",
    { className: "about" },
    element("h3", {}, home.title),
    element("p", { className: "muted" }, joinFacts([formatSize(home.size), lastUse(home), home.place])),
    element("p", {}, remark ?? "It is kept, and no desktop has it."),
  );
  const startButton = button("Start with this home", () => start(home), "");
  return element(
    "li",
    { className: "home" },
    element("span", { className: "tile plain" }, icon("folder")),
    about,
    !remark && element("div", { className: "buttons", role: "group", ariaLabel: home.title }, startButton),
  );
}

/**
 * @param {Home} home
 * @param {import("./models.js").Template[]} templates
 * @param {(body: object) => Promise<unknown>} create
 */
export function startWithHome(home, templates, create) {
  const title = `Start with the home ${home.title}`;
  const offered = templates.filter(({ namespaces }) => namespaces.includes(home.namespace));
  if (!offered.length) {
    const advice = "There is no template that you may use with this home. Ask an administrator for access.";
    ask({ title, content: [element("p", {}, advice)], confirm: false, cancel: "Close", submit: async () => {} });
    return;
  }
  const known =
    offered.length === 1 && !home.template ? offered[0] : offered.find(({ name }) => name === home.template);
  const choices = offered.map((one) => [one.displayName, one.name]);
  const template = new Field("Template", select(known ? choices : [["Choose a template", ""], ...choices]), "template");
  const [resources, zone] = [resourceFields(), timeZoneField(browserTimeZone)];
  const fields = [template, zone, ...resources];
  template.control.addEventListener("input", () => {
    const chosen = offered.find(({ name }) => name === template.value);
    for (const field of resources) field.node.hidden = !chosen;
    template.hint.textContent = "";
    if (!chosen) return;
    for (const field of resources) field.follow(chosen, chosen.limits);
    const expiry = expiryUnder(chosen);
    const files = describeFiles({ ...expiry, home: "Kept", homeWarning: chosen.homeWarning }, "create");
    template.hint.textContent = [describeExpiry(expiry), files.isLoss && files.text].filter(Boolean).join(" ");
  });
  template.enter(known?.name ?? "");
  const note = `The new desktop gets your home ${describeHome(home)}, with its files.`;
  ask({
    title,
    content: [element("p", { className: "note" }, note), grid(fields)],
    fields,
    confirm: "Start",
    async submit() {
      if (!template.value) throw new ApiError(422, "Choose a template.", "template");
      await create({
        template: template.value,
        home: home.name,
        namespace: home.namespace,
        timeZone: zone.value || undefined,
        resources: resourcesOf(resources.filter((field) => field.value)),
      });
    },
  });
}
