// The portal: keeps the lists current, and carries out what their buttons ask for.

import { ApiError, api, pathOf, signInPath } from "./api.js";
import { UNASKED, deliberate } from "./arrival.js";
import { desktopRow, templateCard } from "./cards.js";
import { confirmDelete, confirmReset, confirmScheduledStop, confirmStop, confirmSuspend, offerRestart, reread } from "./confirmations.js";
import { byId, drawList, notify, setText } from "./dom.js";
import { browserTimeZone } from "./fields.js";
import { homeRow, startWithHome } from "./homes.js";
import { claimPlaces } from "./list-history.js";
import { askToChangeLock, askToLock, askToUnlock, drawLocks } from "./locks.js";
import { askForOptions } from "./options.js";
import { showOutage } from "./outage.js";
import { drawChoice, forgetChoice, overviewQuery, refuseSelector, selector, selectorRefusal, wantsOverview, wantsThumbnails } from "./overview-choice.js";
import { Pager } from "./pager.js";
import { clearRefusal, reviewRefusal, showRefusal } from "./refusals.js";
import { askToRestore } from "./restore.js";
import { editSettings } from "./settings.js";
import { editShares } from "./share.js";
import { onSignOutElsewhere, signOut } from "./sign-out.js";
import { drawThumbnails } from "./thumbnail-grid.js";
import { Updates } from "./updates.js";

const SHARED_ON_A_PAGE = 20, RETRY_MS = 3000;
const SETTINGS_RESET =
  'The desktop is starting with new settings. The old ones will be in its home, in a folder named "Old desktop settings" with the date.';

let wanted = new URLSearchParams(location.search).get("open");
// A deep link's fragment never reaches the gateway, so this tab keeps it until the viewer enters the desktop.
if (wanted && location.hash) sessionStorage.setItem(`fragment ${wanted}`, location.hash);
// The viewer's Files panel links here with the UID of its session.
let wantsRestore = new URLSearchParams(location.search).get("restore");
let info, me, sessions = [], launching = false, updates, followed;
// The last that the gateway could tell. They are unknown while the cluster does not answer.
let permissions;
// The query whose answer is on screen, and the announcement that came with it.
let drawn;

const UNLISTED = "The desktops cannot be listed right now.";

const sharedPager = new Pager(byId("shared-section"), follow), overviewPager = new Pager(byId("overview"), follow);
const pagers = [sharedPager, overviewPager];

const hasOverview = () => permissions?.oversees || permissions?.mayLock;

/** A change arrives by itself, unless the page is waiting to connect again. */
const refresh = () => updates?.retryNow();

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
    mayLock: id === "all" && permissions?.mayLock && session.role !== "Owner",
    suspendedByMe: session.suspendedBy === me.user,
  }));
  drawList(byId(id), rows, (session) => session.uid, (session) => desktopRow(session, actions));
}

function drawHomes(homes) {
  const rows = homes.map((home) => ({ ...home, place: placeOf(home, homes) }));
  rows.sort((one, other) => Boolean(one.session) - Boolean(other.session));
  drawList(byId("homes"), rows, fullName, (home) => homeRow(home, actions.startWithHome));
}

const sessionsOf = (state, uids) => uids.map((uid) => state.sessions.get(uid)).filter(Boolean);

function describeTotals({ total, counts }) {
  const count = (number, words) => `${number.toLocaleString("en")} ${words}`;
  const all = Object.values(counts).reduce((sum, number) => sum + number, 0);
  const statuses = Object.entries(counts).map(([status, number]) => count(number, status.toLowerCase()));
  const found = overviewPager.search && !overviewPager.refusal && count(total, total === 1 ? "matches the filter" : "match the filter");
  return [count(all, "in all"), ...statuses, found].filter(Boolean).join(" · ");
}

const isNarrowed = () => Boolean(selector() || overviewPager.search);

/** A tutor oversees nothing, and still gets thumbnails of the desktops that are shared with them. */
const hasNothingToOversee = (state) =>
  permissions && !hasOverview() && (!wantsThumbnails() || (state.summary?.total === 0 && !isNarrowed()));

function whyOverviewIsEmpty(state) {
  if (!state.page) return UNLISTED;
  if (!isNarrowed()) return "There are no desktops.";
  return permissions?.oversees ? "No desktop matches." : "No desktop matches, and there are no others that you may oversee.";
}

function drawOverview(state) {
  const isRefused = Boolean(selectorRefusal() || overviewPager.refusal);
  const page = isRefused || hasNothingToOversee(state) ? null : state.page;
  const listed = sessionsOf(state, page?.uids ?? []);
  setText(byId("overview-title"), permissions?.oversees === false ? "My desktops and those shared with me" : "All desktops");
  // The counts are for all that the selector matches, so a refused search leaves them true.
  setText(byId("totals"), state.page && !selectorRefusal() ? describeTotals(state.summary) : "");
  byId("no-match").hidden = isRefused;
  setText(byId("no-match"), whyOverviewIsEmpty(state));
  drawChoice(state.summary?.rosters ?? []);
  drawLocks(state.locks ?? [], actions);
  drawDesktops("all", wantsThumbnails() ? [] : listed);
  drawThumbnails(wantsThumbnails() ? listed : []);
  overviewPager.draw(page, state.summary?.total);
}

function drawHome(state) {
  drawThumbnails([]);
  for (const id of ["all", "locks", "totals"]) byId(id).replaceChildren();
  drawDesktops("mine", sessionsOf(state, state.own ?? []));
  setText(byId("no-desktops"), state.own ? "You have no desktop yet." : UNLISTED);
  const page = sharedPager.refusal ? null : state.page;
  drawDesktops("shared", sessionsOf(state, page?.uids ?? []));
  byId("no-shared").hidden = Boolean(sharedPager.refusal);
  setText(byId("no-shared"), page ? "No desktop matches." : UNLISTED);
  sharedPager.draw(page, state.summary?.total);
  drawHomes(state.homes ?? []);
  byId("no-templates").hidden = !state.templates;
  byId("templates-unknown").hidden = Boolean(state.templates || !state.problem || byId("templates").children.length);
  if (state.templates) {
    drawList(byId("templates"), state.templates, (template) => template.name, (template) => templateCard(template, actions));
  }
}

function draw(state) {
  const overview = wantsOverview(), shared = overview ? 0 : state.summary?.total;
  // The field stays while it is being emptied, until the whole list is back.
  const isFiltered = sharedPager.search || document.activeElement === sharedPager.field;
  setText(byId("user"), me.user);
  setText(byId("viewer-problem"), info.viewerProblem ?? "");
  setText(byId("announcement"), state.announcement ?? "");
  const shown = {
    "sign-out-problem": false,
    "signed-out": false,
    "locked-out": false,
    "locks-section": overview && !wantsThumbnails() && state.locks,
    account: true,
    views: hasOverview() || overview,
    layouts: hasOverview(),
    home: !overview,
    overview: overview && !hasNothingToOversee(state),
    "no-oversight": overview && hasNothingToOversee(state),
    "viewer-problem": info.viewerProblem,
    "by-ticket": me.byTicket,
    "sign-in-fully": info.signIn,
    "templates-section": !me.byTicket,
    "shared-section": shared || isFiltered,
    "shared-filter": shared > SHARED_ON_A_PAGE || isFiltered,
    "shared-thumbnails": shared > 1,
    "homes-section": state.homes?.length && !me.byTicket,
  };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  for (const link of byId("views").children) link.ariaCurrent = Boolean(link.hash) === overview ? "page" : null;
  byId("views").lastElementChild.hash = permissions && !hasOverview() && wantsThumbnails() ? byId("shared-thumbnails").hash : "#overview";
  (overview ? drawOverview : drawHome)(state);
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
  byId("after-unlock").hidden = !info?.signIn;
}

function clearPage() {
  updates?.stop();
  document.querySelector("dialog")?.close();
  // The next person at this browser must find nothing of the last one in the page.
  [sessions, permissions, followed, drawn] = [[], undefined, undefined, undefined];
  showOutage(null);
  for (const id of ["mine", "shared", "homes", "templates", "all", "locks", "lock-message", "user", "totals", "announcement", "notices"]) {
    byId(id).replaceChildren();
  }
  drawThumbnails([]);
  forgetChoice();
  for (const pager of pagers) pager.forget();
  for (const id of ["account", "views", "home", "overview", "no-oversight", "viewer-problem"]) byId(id).hidden = true;
  for (const id of ["locks-section", "locked-out", "signed-out"]) byId(id).hidden = true;
}

function forgetAccount() {
  if (info) drawSignedOut();
}

const findSession = async (uid) => (await list(`/sessions?${new URLSearchParams({ uid: uid.slice(0, 64) })}`))[0];

/** An HTTP desktop's host sends people here when it cannot let them in itself. */
async function openWanted() {
  const session = await findSession(wanted);
  wanted = null;
  if (session) {
    location.replace(session.path + (deliberate ? "" : UNASKED));
  } else {
    history.replaceState(history.state, "", "/");
    notify("refusal", "There is no such desktop, or it is not shared with you.");
  }
}

async function openWantedRestore() {
  const session = await findSession(wantsRestore);
  wantsRestore = null;
  history.replaceState(history.state, "", "/");
  if (session?.backups?.canRestore) askToRestore(session);
  else notify("restore", "There is no such desktop, or you cannot restore its files.");
}

const currentQuery = () =>
  wantsOverview() ? overviewPager.query(overviewQuery()) : sharedPager.query({ view: "home", limit: String(SHARED_ON_A_PAGE) });

function onUpdate(state, _isNews, isLive) {
  [me, permissions] = [state.account, state.permissions ?? permissions];
  if (!claimPlaces(me.user)) {
    for (const pager of pagers) pager.forget();
    return follow();
  }
  if (followed.view !== (wantsOverview() ? "overview" : "home")) return follow();
  // Overview's first page follows the person's permissions. Until then, the page stays as it is.
  if (!state.page && !state.problem) return;
  sessions = [...state.sessions.values()];
  drawn = { query: JSON.stringify(followed), announcement: state.announcement };
  if (isLive) showOutage(state.problem);
  reviewRefusal(sessions);
  draw(state);
}

function drawOutage(problem) {
  showOutage(problem);
  if (!drawn || drawn.query === JSON.stringify(followed)) return;
  // The rows on screen are for another view, page or filter than the one that is now chosen.
  drawn.query = null;
  draw({ announcement: drawn.announcement, problem });
}

function onLost(error) {
  if (error.status === 401) return drawSignedOut();
  if (error.code === "locked") return drawLockedOut(error.message);
  if (error.field === "labelSelector") refuseSelector(error.message);
  else if (error.field === "search") (followed.view === "home" ? sharedPager : overviewPager).refuseSearch(error.message);
  else return drawOutage(`${error.message} What you see may be out of date.`);
  follow();
}

/** Asks the gateway for what the address and the fields now choose. */
function follow() {
  const query = currentQuery();
  if (!info) return;
  updates?.stop();
  [followed, updates] = [query, new Updates(query, onUpdate, onLost)];
}

async function begin() {
  try {
    info ??= await api("GET", "/info");
    if (wanted) await openWanted();
    if (wantsRestore) await openWantedRestore();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.passing) setTimeout(begin, RETRY_MS);
    if (error.passing || error.status === 401 || error.code === "locked") return onLost(error);
    notify("refusal", error.message);
  }
  follow();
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
// Unlike "hashchange", this event comes before any update could overwrite what the history entry remembers.
addEventListener("popstate", () => {
  for (const pager of pagers) pager.recall();
  follow();
});
// Someone who was signed out or locked here may have signed in again in another tab.
document.addEventListener("visibilitychange", () => document.hidden || followed || begin());
begin();
