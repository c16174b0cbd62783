// The Settings dialog of an existing desktop.
//
// Only the fields that were changed are sent. So a value that still follows the template is not pinned, and a stuck
// desktop with two faults can be repaired one at a time.

import { ApiError, api, isExpired, pathOf } from "./api.js";
import { button, element, setText } from "./dom.js";
import { describeExpiry, expiryUnder } from "./expiry.js";
import { Field, grid, select, timeZoneField } from "./fields.js";
import { describeFiles } from "./files.js";
import { formatSize, hoursFromNow, listOf, moment } from "./format.js";
import { ask } from "./modal.js";
import { resourceFields, resourcesOf, SizeField } from "./sizes.js";

/** @typedef {import("./models.js").Session} Session */
/** @typedef {import("./models.js").Template} Template */

const AWAKE_HOURS = { "1 hour": 1, "4 hours": 4, "12 hours": 12, "1 day": 24, "3 days": 72, "1 week": 168 };
const [OFF, LONGEST] = ["off", "longest"];

/** Its values are a number of hours, `OFF`, `LONGEST`, or empty for no change. @param {Session} session */
function keepAwakeField({ keepAwakeUntil: until, keepAwakeLimit: limit, stopsWhenIdle }) {
  const hoursLeft = limit ? (Date.parse(limit) - Date.now()) / 3_600_000 : Infinity;
  const options = [
    ...(until ? [[`Until ${moment(until)}`, ""]] : []),
    ["Off", until ? OFF : ""],
    ...Object.entries(AWAKE_HOURS)
      .filter(([, hours]) => hours < hoursLeft)
      .map(([text, hours]) => [text, String(hours)]),
    ...(limit && hoursLeft > 0 ? [["As long as allowed", LONGEST]] : []),
  ];
  const field = new Field("Keep awake for", select(options), "keepAwakeUntil");
  const end = limit ? ` Its template still stops it at ${moment(limit)}.` : "";
  field.hint.textContent = `For that long, it does not stop when it is not in use.${end}`;
  field.node.hidden = !stopsWhenIdle && !until;
  return field;
}

/** @param {string} choice @param {Session} session */
function keepAwakeUntil(choice, session) {
  if (choice === OFF) return null;
  return choice === LONGEST ? session.keepAwakeLimit : hoursFromNow(Number(choice));
}

/** What another template means for a desktop's life and its files. @param {Session} session @param {Template} template */
function consequencesOfTemplate(session, template) {
  const expiry = expiryUnder(template, session);
  const { home, backups } = session;
  const files = describeFiles({ ...expiry, home, backups, homeWarning: template.homeWarning }, "comingStop");
  return [
    describeExpiry(expiry) ?? (session.expiresAt && "It no longer expires."),
    session.home !== "Temporary" && files.text,
    backups?.canRestore && !template.backedUp && "Its home is no longer backed up, and no files can be restored.",
  ];
}

/** What it means that a checkpoint fits neither another template nor a GPU. @param {Session} session */
function consequenceForPrograms({ phase, canHibernate }) {
  if (phase === "Hibernated") return "Its hibernated programs cannot come back, and unsaved work is lost.";
  const lost = "Until it restarts, it cannot hibernate: if it stops when not in use, unsaved work is lost.";
  return canHibernate && lost;
}

/**
 * @param {Session & {canResetSettings?: boolean}} session
 * @param {Template[]} templates
 * @param {(saved: Session, needsRestart: boolean) => void} onSaved
 * @param {() => void} onReset
 */
export function editSettings(session, templates, onSaved, onReset) {
  // A template's `namespaces` are only those where the portal starts desktops. For a desktop that an administrator
  // made elsewhere, all templates are listed, and the gateway refuses one that is not offered there.
  const here = templates.filter(({ namespaces }) => namespaces.includes(session.namespace));
  const offered = here.length ? here : templates;
  const others = offered.filter(({ name }) => name !== session.template);
  const names = [[session.displayName, session.template], ...others.map((one) => [one.displayName, one.name])];
  const template = new Field("Template", select(names), "template");
  const [resources, homeSize] = [resourceFields(session), new SizeField("homeSize", session)];
  const [zone, awake] = [timeZoneField(session.timeZone ?? ""), keepAwakeField(session)];
  /** @type {Field[]} */
  const fields = [template, zone, ...resources, homeSize, awake];
  const initial = new Map(fields.map((field) => [field, field.value]));
  const isChanged = (/** @type {Field} */ field) => field.value !== initial.get(field);
  if (session.schedule) zone.hint.append(" Its schedule follows this zone.");

  function showLimits() {
    const chosen = offered.find(({ name }) => name === template.value);
    const limits = chosen?.limits ?? session.limits ?? {};
    for (const field of resources) {
      // A value that was the last template's default gives way to the new one's.
      if (field.value === field.control.placeholder) field.control.value = "";
      field.follow(chosen ?? {}, limits);
    }
    homeSize.follow({ homeSize: session.homeSize }, limits, session.homeSize);
    homeSize.hint.append(" A home can grow, but never shrink.");
    if (session.refusedHomeSize) homeSize.hint.append(` It could not grow to ${formatSize(session.refusedHomeSize)}.`);
  }

  // A desktop that is on its way down takes the changes at its next start anyway.
  const atRestart = ["Suspended", "Expired"].includes(session.phase) ? [] : session.appliesAtRestart;
  const needsRestart = (/** @type {Field} */ field) => atRestart.includes(field.paths[0].split(".")[0]);
  const restartNote = element("p", { className: "note", role: "status" });

  function showRestartNote() {
    const changed = fields.filter(isChanged);
    const named = (changed.length ? changed : fields).filter((field) => !field.node.hidden && needsRestart(field));
    const labels = listOf(named.map(({ label }) => label.replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase())));
    const note = `A change of ${labels} needs a restart. You choose when, after you save.`;
    setText(restartNote, named.length ? note : "No restart is needed.");
  }

  const consequences = element("p", { className: "warning wide", role: "alert" });

  function showConsequences() {
    const chosen = others.find(({ name }) => name === template.value);
    const addsGpu = resources.some((field) => field.paths.includes("resources.gpu") && Number(field.value) > 0);
    const sentences = [
      ...(chosen ? consequencesOfTemplate(session, chosen) : []),
      (chosen || addsGpu) && consequenceForPrograms(session),
    ].filter(Boolean);
    setText(consequences, sentences.length ? `If you save this: ${sentences.join(" ")}` : "");
    consequences.hidden = !sentences.length;
  }

  // An expired desktop keeps its template, because another one could delete it at once.
  if (isExpired(session)) {
    template.control.disabled = true;
    template.hint.textContent = "An expired desktop cannot change its template.";
  }

  const form = grid(fields);
  form.prepend(consequences);
  form.addEventListener("input", showConsequences);
  showConsequences();
  template.control.addEventListener("input", showLimits);
  form.addEventListener("input", showRestartNote);
  showLimits();
  showRestartNote();

  function changes() {
    // With a new template every resource is sent, or one that followed the old default would differ from the form.
    const sent = resources.filter((field) => isChanged(field) || (isChanged(template) && !field.node.hidden));
    return {
      template: isChanged(template) ? template.value : undefined,
      resources: resourcesOf(sent),
      persistence: isChanged(homeSize) && homeSize.value ? { size: homeSize.value } : undefined,
      timeZone: isChanged(zone) ? zone.value || null : undefined,
      keepAwakeUntil: isChanged(awake) ? keepAwakeUntil(awake.value, session) : undefined,
    };
  }

  function leaveForReset() {
    form.closest("dialog")?.close();
    onReset();
  }

  const reset = session.canResetSettings && element("p", {}, button("Reset desktop settings…", leaveForReset, ""));
  let saved = session;
  ask({
    title: `Settings of ${session.title}`,
    content: [session.stalled && element("p", { className: "warning" }, session.explanation), form, restartNote, reset],
    fields,
    confirm: "Save",
    async submit() {
      if (fields.some(isChanged)) saved = await api("PATCH", pathOf(session), changes());
      else if (session.stalled) throw new ApiError(422, "You have changed nothing, so the problem above remains.");
    },
    afterwards: () => onSaved(saved, fields.filter(isChanged).some(needsRestart)),
  });
}
