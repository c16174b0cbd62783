// The Options dialog, which starts a new desktop from a template.

import { ApiError } from "./api.js";
import { element, setText } from "./dom.js";
import { describeExpiry, expiryUnder } from "./expiry.js";
import { browserTimeZone, Field, grid, input, select, timeZoneField } from "./fields.js";
import { describeFiles } from "./files.js";
import { describeHome } from "./homes.js";
import { ask } from "./modal.js";
import { resourceFields, resourcesOf, SizeField } from "./sizes.js";

const HOMES = [
  ["Kept, even after deleting", "Retain"],
  ["Deleted with the desktop", "Delete"],
  ["Temporary", ""],
];

/** @type {Record<string, "Kept" | "Deleted" | "Temporary">} */
const FATES = { Retain: "Kept", Delete: "Deleted", "": "Temporary" };

const NAME = /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/;

/** The gateway refuses such a name too, but suggests no other. @param {string} name */
function checkName(name) {
  if (NAME.test(name)) return;
  const letters = name.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
  const example = letters.match(/[a-z0-9]+/g)?.join("-") ?? "my-desktop";
  const advice = `Use lower-case letters from a to z, digits and hyphens, such as "${example}".`;
  throw new ApiError(422, name ? advice : "Give the desktop a name.", "name");
}

/** @param {import("./models.js").Home | undefined} kept The kept home of that name. @param {boolean} isTemporary */
function whichHome(kept, isTemporary) {
  if (isTemporary) return kept && `Your kept home "${kept.title}" is not used, and stays as it is.`;
  if (!kept) return "It gets a new, empty home.";
  return `It gets your kept home ${describeHome(kept)}, with its files. For an empty home, choose another name.`;
}

/**
 * @param {import("./models.js").Template} template
 * @param {import("./models.js").Home[]} homes
 * @param {(body: object) => Promise<unknown>} create
 */
export function askForOptions(template, homes, create) {
  const name = new Field("Name", input({ value: template.suggestedName }), "name");
  const home = new Field("Home", select(HOMES), "persistence.reclaimPolicy", "persistence.enabled");
  const place = new Field("Namespace", select(template.namespaces.map((one) => [one, one])), "namespace");
  const [resources, homeSize, zone] = [resourceFields(), new SizeField("homeSize"), timeZoneField()];
  const fields = [name, home, ...resources, homeSize, zone, place];
  const fate = element("p", { className: "note wide", role: "status" });
  const form = grid(fields);
  home.node.after(fate);
  place.node.hidden = template.namespaces.length < 2;
  for (const field of [...resources, homeSize]) field.follow(template, template.limits);

  let [chosenPolicy, zoneIsChosen] = [home.value, false];
  home.control.addEventListener("input", () => {
    chosenPolicy = home.value;
  });
  zone.control.addEventListener("input", () => {
    zoneIsChosen = true;
  });

  function showHome() {
    const found = homes.find(({ namespace, names }) => namespace === place.value && names.includes(name.value));
    const kept = found?.session === null ? found : undefined;
    // A kept home outlives every later desktop, whatever that desktop's policy says.
    home.control.options[1].disabled = Boolean(kept);
    home.control.value = kept && chosenPolicy === "Delete" ? "Retain" : chosenPolicy;
    homeSize.node.hidden = Boolean(kept && home.value);
    const expiry = expiryUnder(template);
    const storage = { homeWarning: template.homeWarning, backups: template.backedUp ? { lastTime: null } : null };
    const files = describeFiles({ ...expiry, ...storage, home: FATES[home.value] }, "create");
    const which = found?.session ? found.unavailable : NAME.test(name.value) && whichHome(kept, !home.value);
    setText(fate, [which, describeExpiry(expiry), files.text].filter(Boolean).join(" "));
  }

  /** A warm desktop has started already, so it cannot be given the browser's time zone. */
  function showZone() {
    if (zoneIsChosen) return;
    const warm = !home.value && template.warmIn.includes(place.value);
    zone.control.value = warm ? "" : (browserTimeZone ?? "");
    zone.control.placeholder = warm ? "None, for an instant start" : "UTC";
  }

  for (const show of [showHome, showZone]) {
    form.addEventListener("input", show);
    show();
  }
  ask({
    title: `New ${template.displayName}`,
    content: [form],
    fields,
    confirm: "Start",
    async submit() {
      checkName(name.value);
      const size = (!homeSize.node.hidden && homeSize.value) || undefined;
      await create({
        template: template.name,
        name: name.value,
        namespace: place.value,
        timeZone: zone.value || undefined,
        resources: resourcesOf(resources.filter((field) => field.value)),
        persistence: home.value ? { reclaimPolicy: home.value, size } : { enabled: false, size },
      });
    },
  });
}
