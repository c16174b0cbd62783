// The portal: keeps the lists current, and carries out what their buttons ask for.

import { ApiError, api, pathOf, signInPath } from "./api.js";
import { UNASKED, deliberate } from "./arrival.js";
import { desktopRow, statusOf, templateCard } from "./cards.js";
import { confirmDelete, confirmReset, confirmScheduledStop, confirmStop, confirmSuspend, offerRestart, reread } from "./confirmations.js";
import { byId, dismiss, drawList, notify, setText } from "./dom.js";
import { browserTimeZone } from "./fields.js";
import { homeRow, startWithHome } from "./homes.js";
import { askToChangeLock, askToLock, askToUnlock, drawLocks, listLocks } from "./locks.js";
import { askForOptions } from "./options.js";
import { drawChoice, forgetChoice, listSelected, wantsOverview, wantsThumbnails } from "./overview-choice.js";
import { clearRefusal, reviewRefusal, showRefusal } from "./refusals.js";
import { askToRestore } from "./restore.js";
import { editSettings } from "./settings.js";
import { editShares } from "./share.js";
import { onSignOutElsewhere, signOut } from "./sign-out.js";
import { drawThumbnails } from "./thumbnail-grid.js";

const BUSY_POLL_MS = 1000, IDLE_POLL_MS = 3000, ACCOUNT_POLL_MS = 30_000;
const SETTINGS_RESET =
  'The desktop is starting with new settings. The old ones will be in its home, in a folder named "Old desktop settings" with the date.';

let wanted = new URLSearchParams(location.search).get("open");
// A deep link's fragment never reaches the gateway, so this tab keeps it until the viewer enters the desktop.
if (wanted && location.hash) sessionStorage.setItem(`fragment ${wanted}`, location.hash);
// The viewer's Files panel links here with the UID of its session.
let wantsRestore = new URLSearchParams(location.search).get("restore");
let info, me, accountReadAt = 0, sessions = [], timer, round = 0, launching = false;
let homes = [], locks = [], announcement = null, templatesReadFor;

const hasOverview = () => me.oversees || me.mayLock;
// A tutor oversees nothing, and still gets thumbnails of the desktops that are shared with them.
const overviewShown = () => (hasOverview() ? wantsOverview() : wantsThumbnails());
const locksShown = () => me.mayLock && wantsOverview() && !wantsThumbnails();

async function change(method, path) {
  await api(method, path);
  refresh();
}

async function create(body) {
  location.assign((await api("POST", "/sessions", body)).path);
}

const list = async (path) => (await api("GET", path)).items;

/** A template's card may be older than the person's newest desktop or home, so the gateway is asked again. */
async function rereadTemplate({ name, displayName }) {
  const template = (await list("/templates")).find((other) => other.name === name);
  if (template) return template;
  accountReadAt = 0;
  throw new ApiError(404, `"${displayName}" is no longer offered to you.`);
}

/** Makes a button's handler, which shows a failure as a notice. */
const action = (run) => async (subject) => {
  clearRefusal();
  try {
    await run(subject);
  } catch (error) {
    showRefusal(error, sessions, subject?.uid);
  }
};

const post = (session, verb) => () => change("POST", `${pathOf(session)}/${verb}`);

const actions = {
  start: action((session) => post(session, "start")()),
  stop: action(async (session) => confirmScheduledStop(await reread(session), post(session, "stop"))),
  suspend: action(async (session) => confirmSuspend(await reread(session), post(session, "suspend"))),
  hibernate: action((session) => post(session, "hibernate")()),
  restart: action(async (session) => confirmStop(await reread(session), "Restart", post(session, "restart"))),
  remove: action(async (session) => {
    const account = { byTicket: me.byTicket, signIn: info.signIn };
    confirmDelete(await reread(session), account, () => change("DELETE", pathOf(session)));
  }),
  share: action(async (session) => editShares(await reread(session), refresh)),
  restore: action(async (session) => askToRestore(await reread(session))),
  settings: action(async (session) => {
    editSettings(...(await Promise.all([reread(session), list("/templates")])), (saved, needsRestart) => {
      refresh();
      if (needsRestart) offerRestart(saved, post(saved, "restart"));
    }, () => actions.resetSettings(session));
  }),
  resetSettings: action(async (session) => confirmReset(await reread(session), async () => {
    await post(session, "reset-settings")();
    notify("reset", SETTINGS_RESET);
  })),
  lock: action(({ user }) => askToLock(user, refresh)),
  unlock: action(({ user }) => askToUnlock(user, refresh)),
  changeLock: action(({ user }) => askToChangeLock(user, refresh)),
  startWithHome: action(async (home) => startWithHome(home, await list("/templates"), create)),
  customise: action(async (template) => {
    askForOptions(...(await Promise.all([rereadTemplate(template), list("/homes")])), create);
  }),
  launch: action(async (card) => {
    // A second desktop of one template is as likely a slip as a wish, so it takes a look at the options.
    if (sessions.some((session) => session.role === "Owner" && session.template === card.name)) {
      return actions.customise(card);
    }
    if (launching) return;
    launching = true;
    try {
      const { name, suggestedName, reusesHome } = await rereadTemplate(card);
      // The options also come first if the card was wrong about the home that the desktop gets.
      if (reusesHome !== card.reusesHome) return await actions.customise(card);
      await create({ template: name, name: suggestedName, timeZone: browserTimeZone });
    } finally {
      launching = false;
    }
  }),
};

const fullName = ({ namespace, name }) => `${namespace}/${name}`;

/** An item's full name is shown only where its title is not enough. */
const placeOf = (item, items) => items.some((other) => other !== item && other.title === item.title) && fullName(item);

function drawDesktops(id, items) {
  const rows = items.map((session) => ({
    ...session,
    place: id === "all" ? fullName(session) : placeOf(session, items),
    activeShares: session.sharedWith?.filter(({ expiresAt }) => !expiresAt || new Date(expiresAt) > Date.now()).length,
    mayLock: id === "all" && me.mayLock && session.role !== "Owner",
    suspendedByMe: session.suspendedBy === me.user,
  }));
  drawList(byId(id), rows, (session) => session.uid, (session) => desktopRow(session, actions));
}

function drawHomes() {
  const rows = homes.map((home) => ({ ...home, place: placeOf(home, homes) }));
  rows.sort((one, other) => Boolean(one.session) - Boolean(other.session));
  drawList(byId("homes"), rows, fullName, (home) => homeRow(home, actions.startWithHome));
}

function drawOverview() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matches = (session) => {
    const text = [session.user, session.namespace, session.name, session.displayName, statusOf(session).label].join(" ");
    return words.every((word) => text.toLowerCase().includes(word));
  };
  const counts = new Map();
  for (const { label } of sessions.map(statusOf)) counts.set(label, (counts.get(label) ?? 0) + 1);
  const totals = [...counts].sort().map(([label, count]) => `${count} ${label.toLowerCase()}`);
  setText(byId("totals"), [`${sessions.length} in all`, ...totals].join(" · "));
  drawChoice();
  drawLocks(locks, actions);
  drawDesktops("all", wantsThumbnails() ? [] : sessions.filter(matches));
  drawThumbnails(wantsThumbnails() ? sessions.filter(matches) : []);
}

function draw() {
  const overview = overviewShown(), shared = sessions.filter((session) => session.role !== "Owner");
  setText(byId("user"), me.user);
  setText(byId("viewer-problem"), info.viewerProblem ?? "");
  setText(byId("announcement"), announcement ?? "");
  const shown = {
    "sign-out-problem": false,
    "signed-out": false,
    "locked-out": false,
    "locks-section": locksShown(),
    account: true,
    views: hasOverview() || overview,
    layouts: hasOverview(),
    home: !overview,
    overview,
    "viewer-problem": info.viewerProblem,
    "by-ticket": me.byTicket,
    "sign-in-fully": info.signIn,
    "templates-section": !me.byTicket,
    "shared-section": shared.length,
    "shared-thumbnails": shared.length > 1,
    "homes-section": homes.length && !me.byTicket,
  };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  for (const link of byId("views").children) link.ariaCurrent = Boolean(link.hash) === overview ? "page" : null;
  byId("views").lastElementChild.hash = hasOverview() ? "#overview" : byId("shared-thumbnails").hash;
  if (overview) return drawOverview();
  drawThumbnails([]);
  drawDesktops("mine", sessions.filter((session) => session.role === "Owner"));
  drawDesktops("shared", shared);
  drawHomes();
}

function drawSignedOut() {
  const path = signInPath(wanted ? `/?open=${wanted}` : wantsOverview() ? `/${location.hash}` : "/");
  if (wanted && deliberate && info.signIn) return location.replace(path);
  clearPage();
  byId("signed-out").hidden = false;
  Object.assign(byId("sign-in"), { href: path, hidden: !info.signIn });
  byId("no-provider").hidden = info.signIn;
}

function drawLockedOut(message) {
  clearPage();
  byId("locked-out").hidden = false;
  setText(byId("lock-message"), message);
}

function clearPage() {
  accountReadAt = 0;
  document.querySelector("dialog")?.close();
  // The next person at this browser must find nothing of the last one in the page.
  [sessions, homes, announcement, locks] = [[], [], null, []];
  for (const id of ["mine", "shared", "homes", "templates", "all", "locks", "lock-message", "user", "totals", "announcement", "notices"]) {
    byId(id).replaceChildren();
  }
  drawThumbnails([]);
  forgetChoice();
  for (const id of ["account", "views", "home", "overview", "viewer-problem"]) byId(id).hidden = true;
  for (const id of ["locks-section", "locked-out", "signed-out"]) byId(id).hidden = true;
}

/** Also drops the answers that are on their way, which would draw the lists again. */
function forgetAccount() {
  clearTimeout(timer);
  round++;
  if (info) drawSignedOut();
}

/** An HTTP desktop's host sends people here when it cannot let them in itself. */
async function openWanted() {
  const session = (await api("GET", "/sessions?all=true")).items.find(({ uid }) => uid === wanted);
  wanted = null;
  if (session) {
    location.replace(session.path + (deliberate ? "" : UNASKED));
  } else {
    history.replaceState(history.state, "", "/");
    notify("refusal", "There is no such desktop, or it is not shared with you.");
  }
}

async function openWantedRestore() {
  const uid = wantsRestore;
  wantsRestore = null;
  history.replaceState(history.state, "", "/");
  const session = (await list("/sessions?all=true")).find((one) => one.uid === uid);
  if (session?.backups?.canRestore) askToRestore(session);
  else notify("restore", "There is no such desktop, or you cannot restore its files.");
}

async function readAccount() {
  me = await api("GET", "/me");
  accountReadAt = Date.now();
  templatesReadFor = undefined;
}

/** Not awaited: a running desktop can be opened while the cluster does not answer. */
function readTemplates() {
  // A card says which home a new desktop gets, and that depends on the desktops and homes that there are.
  const state = JSON.stringify([sessions.map(({ uid }) => uid), homes.map(fullName)]);
  if (state === templatesReadFor) return;
  templatesReadFor = state;
  const isCurrent = () => state === templatesReadFor && accountReadAt;
  list("/templates").then((items) => {
    if (!isCurrent()) return;
    dismiss("templates");
    byId("no-templates").hidden = false;
    drawList(byId("templates"), items, (template) => template.name, (template) => templateCard(template, actions));
  }, (error) => {
    if (!isCurrent()) return;
    templatesReadFor = undefined;
    if (error.passing) notify("templates", `The templates cannot be listed. ${error.message}`);
  });
}

async function refresh() {
  clearTimeout(timer);
  const thisRound = ++round;
  try {
    info ??= await api("GET", "/info");
    if (wanted) await openWanted();
    if (Date.now() - accountReadAt > ACCOUNT_POLL_MS) await readAccount();
    if (wantsRestore) await openWantedRestore();
    const answers = await Promise.all([
      overviewShown() ? listSelected() : list("/sessions?all=false"),
      // During an upgrade, an older replica has neither route. The desktops matter more.
      list("/homes").catch(() => homes),
      api("GET", "/announcement").then(({ message }) => message, () => announcement),
      locksShown() ? listLocks().catch(() => locks) : [],
    ]);
    if (thisRound !== round) return;
    [sessions, homes, announcement, locks] = answers;
    dismiss("offline");
    reviewRefusal(sessions);
    if (!overviewShown()) readTemplates();
    draw();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (thisRound !== round) return;
    if (error.status === 401) return drawSignedOut();
    if (error.code === "locked") return drawLockedOut(error.message);
    notify("offline", `${error.message} What you see may be out of date.`);
  }
  const busy = sessions.some((session) => !session.settled);
  if (!document.hidden) timer = setTimeout(refresh, busy ? BUSY_POLL_MS : IDLE_POLL_MS);
}

byId("lock-someone").onclick = () => askToLock(null, refresh);
byId("sign-out").onclick = byId("locked-sign-out").onclick = async () => {
  try {
    const problem = await signOut();
    if (!problem) return;
    forgetAccount();
    setText(byId("sign-out-problem").firstElementChild, problem);
    byId("sign-out-problem").hidden = false;
  } catch (error) {
    notify("sign-out", `You are still signed in. ${error.message}`);
  }
};
onSignOutElsewhere(forgetAccount);
byId("filter").oninput = drawOverview;
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
