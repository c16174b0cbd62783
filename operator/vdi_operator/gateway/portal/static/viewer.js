// Follows one session: starts it if a person asked for that, waits for it, shows it, and reconnects.

import { ApiError, api, inCharge, isCheckpointing, isExpired, isStopped, pathOf, signInPath } from "./api.js";
import { deliberate, navigationType } from "./arrival.js";
import { show, showFinal, showWaiting } from "./curtain.js";
import { byId, dismiss, notify } from "./dom.js";
import { forgetFiles, stopUploads } from "./file-panel.js";
import { forgetGuestRoles, rememberRole, wasGuest } from "./guest-role.js";
import { forgetRun, setReconnecting, showAnnouncement } from "./notices.js";
import { onSignOutElsewhere, signOutOfGateway } from "./sign-out.js";
import { Updates, mayPass } from "./updates.js";

const SETTLE_MS = 3000, LONGEST_RETRY_MS = 5000, STEADY_MS = 5000, REREAD_MS = 1000;
const CONNECT_MS = 15_000, QUICK_CONNECT_MS = 3000;

// The reasons in the gateway's close frames. What follows from each shows in the session that is read next.
const ENDINGS = {
  DesktopClosed: "The desktop closed the connection.",
  AccessChanged: "Your access to this desktop has changed, or its template's rules have.",
  GatewayStopping: "The gateway is restarting. Your desktop keeps running.",
  ClusterUnreachable: "The gateway has lost touch with the cluster, and cannot confirm your access.",
  Silent: "The desktop does not answer. Has your network changed?",
  TooLarge: "A message to the desktop was too large.",
  ProtocolError: "The gateway did not understand a message from this browser.",
};
const NO_ANSWER = "The websocket did not get through. Is a proxy in the way?";

const [, , namespace, name] = location.pathname.split("/");
const path = pathOf({ namespace, name });

let ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
history.replaceState(history.state, "", location.pathname);

const installation = document.title;

let info, lastRead, mayStart = deliberate, everConnected = false, signedOut = false, joinedCopy = false;
let failures = 0, unsettledSince = null, interrupt = () => {};
let connection, updates, pushed, hasNews = false;
let directAttempts = null; // A number while the viewer reconnects without reading the session first.

const pause = (milliseconds) => new Promise((resolve) => {
  interrupt = resolve;
  if (milliseconds < Infinity) setTimeout(resolve, milliseconds);
});

/** The jitter keeps everybody from returning at once after a gateway's restart. */
const backOff = () => Math.min(250 * 2 ** failures++, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2);

async function start() {
  dismiss("refusal");
  try {
    await api("POST", `${path}/start`);
  } catch (error) {
    notify("refusal", error.message);
  }
  interrupt();
}

async function redeem() {
  try {
    await api("POST", `${path}/ticket`, { ticket });
  } catch (error) {
    if (error.passing) throw error;
    // Whoever opens a link twice is already in.
    await api("GET", path).catch(() => Promise.reject(Object.assign(error, { ofTicket: true })));
  }
  ticket = null;
}

const signIn = () => location.replace(signInPath(location.pathname));

/** Leaves nothing of the desktop on the page, for whoever uses this browser next. */
function clearPage() {
  signedOut = true;
  forgetGuestRoles();
  stopWaiting();
  connection?.abort("SignedOut");
  forgetFiles();
  byId("overlay").hidden = true;
  byId("clipboard-text").value = "";
  document.title = installation;
}

function showLockedOut(message) {
  clearPage();
  forgetRun();
  if (!info?.signIn) return showFinal("Access is locked", message);
  showFinal("Access is locked", `${message}\nWhen the lock is lifted, sign in again.`, { action: { label: "Sign in", run: signIn } });
}

function showSignedOut() {
  clearPage();
  showFinal("You have signed out", null, { action: info?.signIn && { label: "Sign in", run: signIn } });
}

/** This skips the provider's logout, because the ticket would not outlast leaving the page. */
async function signOutAndRedeem() {
  dismiss("sign-out");
  try {
    const problem = await signOutOfGateway();
    if (problem) notify("sign-out", problem, { label: "Finish signing out", run: () => location.assign("/auth/logout") });
  } catch (error) {
    return notify("sign-out", `You are still signed in. ${error.message}`);
  }
  follow();
}

function showRefusal(error) {
  if (error.code === "locked") return showLockedOut(error.message);
  forgetRun();
  stopUploads("You can no longer open this desktop.");
  const action = info?.signIn && { label: "Sign in", run: signIn };
  if (error.ofTicket && error.status === 409) {
    const action = { label: "Sign out and open it", run: signOutAndRedeem };
    return show("This link is someone else's", error.message, { action });
  }
  if (error.ofTicket) return show("This link no longer works", error.message, { action });
  if (error.status === 404 && lastRead?.reason === "Deleting") return show(`${lastRead.title} has been deleted`);
  if (error.status === 404 && wasGuest(path)) {
    const detail = lastRead && `${lastRead.user} no longer shares ${lastRead.title} with you.`;
    return show("The share has ended", detail ?? "Your access to this desktop has ended. Its owner can share it again.");
  }
  if (error.status !== 401) return show("This desktop cannot be opened", error.message);
  if (action && deliberate && !lastRead) return signIn();
  show("You are not signed in", action ? error.message : "Get a new link the way you got this one.", { action });
}

/** While the desktop is not shown, the gateway says when to read the session again. */
function awaitChanges({ uid }) {
  const wake = () => {
    hasNews = true;
    interrupt();
  };
  updates ??= new Updates({ uid }, (state, isNews) => {
    showAnnouncement(state.announcement);
    pushed = state.sessions;
    if (isNews) wake();
  }, (error) => {
    pushed = null;
    if (!mayPass(error)) stopWaiting();
    wake();
  });
}

function stopWaiting() {
  updates?.stop();
  updates = pushed = null;
}

/** A read may reach a replica that lags behind the one which pushes, and no further push would make up for that. */
const differsFromPushed = (session) =>
  pushed && ["phase", "settled", "reason", "message", "access"].some((field) => pushed.get(session.uid)?.[field] !== session[field]);

/** The token goes in a form's body, so that it is in no address and no log. */
async function enter({ uid }) {
  const { url, token } = await api("POST", `${path}/entry`);
  if (signedOut) return;
  // A browser carries the fragment of a deep link, which the portal has kept, through the redirects that follow.
  const fragment = sessionStorage.getItem(`fragment ${uid}`) ?? "";
  sessionStorage.removeItem(`fragment ${uid}`);
  const form = Object.assign(document.createElement("form"), { method: "post", action: url + fragment });
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "token", value: token }));
  document.body.append(form);
  form.submit();
}

/** A desktop's host sends back a browser that refuses its cookie, and that would go on for ever. */
function isBouncing() {
  const recent = JSON.parse(sessionStorage.getItem(path) ?? "[]").filter((time) => Date.now() - time < 10_000);
  sessionStorage.setItem(path, JSON.stringify([...recent, Date.now()]));
  return recent.length >= 4;
}

async function openHttp(session) {
  const action = { label: "Open", run: () => enter(session).catch((error) => notify("refusal", error.message)) };
  const ready = (detail) => show(`${session.title} is running`, detail, { action });
  addEventListener("pageshow", (event) => event.persisted && ready());
  if (navigationType === "back_forward") return ready(); // Or the Back button would never get past this page.
  if (isBouncing()) return ready("It keeps sending you back. Does this browser accept its cookies?");
  show(`Opening ${session.title}`, null, { busy: true });
  try {
    await enter(session);
  } catch (error) {
    if (error.status === 409 || error.status === 0) throw error;
    show("This desktop cannot be opened", error.message, { action });
  }
}

const whyRefused = () => api("POST", `${path}/vnc/check`).then(() => NO_ANSWER, (error) => error.message);

async function openVnc(session) {
  const screen = await import("./screen.js").catch(() => null);
  if (!screen) {
    // A browser does not fetch a module again once that has failed.
    const action = { label: "Reload", run: () => location.reload() };
    return show("This desktop cannot be shown", "The viewer could not be loaded.", { action });
  }
  if (signedOut) return;
  let connectedAt;
  const direct = directAttempts !== null, attempt = (connection = new AbortController());
  // Short attempts notice soon that the network is back, and each third one has time for a slow network.
  const timeout = direct && ++directAttempts % 3 ? QUICK_CONNECT_MS : CONNECT_MS;
  const onConnected = () => {
    connectedAt = Date.now();
    byId("curtain").hidden = true;
    setReconnecting(false);
    dismiss("refusal");
    if (session.lostPrograms && !everConnected) notify("cold-start", session.lostPrograms);
    everConnected = true;
    if (direct) endIfAccessChanged(session, attempt);
  };
  const ending = await screen.connect(session, { timeout, signal: attempt.signal, onConnected });
  if (ending === "SignedOut") return showSignedOut();
  // The next request gets the lock's message, which is too long for a close frame.
  if (ending === "Locked") {
    directAttempts = null;
    return 0;
  }
  // When the network changes, a request can hang on one of the browser's idle connections. A websocket gets a new one.
  const networkFailed = ending === "Silent" || (connectedAt && !ending);
  directAttempts = networkFailed ? (connectedAt ? 0 : directAttempts ?? 0) : null;
  setReconnecting(everConnected && session.access === "Control");
  // A desktop that drops each connection at once is tried about once a second.
  if (connectedAt) failures = Date.now() - connectedAt > STEADY_MS ? 0 : 2;
  const lost = ENDINGS[ending] ?? (connectedAt || direct ? "The connection was lost." : await whyRefused());
  show("Reconnecting", lost, { busy: true });
  return ending === "Silent" ? 0 : backOff();
}

/** The gateway enforces the current access in any case, but the toolbar must show it too. */
async function endIfAccessChanged(session, attempt) {
  const current = await api("GET", path).catch(() => session);
  const changed = ["uid", "role", "access", "pasteIn", "copyOut"].some((field) => current[field] !== session[field]);
  if (changed) attempt.abort("AccessChanged");
}

/** Returns the milliseconds until the next step, or nothing if there is none. */
async function step() {
  if (directAttempts !== null) return openVnc(lastRead);
  info ??= await api("GET", "/info");
  if (ticket) await redeem();
  hasNews = false;
  const session = await api("GET", path), vnc = session.protocol === "VNC";
  if (signedOut) return;
  if (session.phase !== lastRead?.phase) dismiss("refusal");
  if (session.uid !== lastRead?.uid) stopWaiting();
  lastRead = session;
  rememberRole(path, session.role);
  document.title = `${session.title} · ${installation}`;
  if (!session.access) return show("This desktop cannot be opened", "An HTTP desktop cannot be made view-only.");
  if (vnc && info.viewerProblem) return show("This desktop cannot be shown", info.viewerProblem);

  const running = session.phase === "Running";
  const mayStop = session.startedTemporarily || session.stopPending || (running && !session.settled);
  // A viewer that was left open is about to connect. Without a wake, a later copy would stop the desktop under it.
  const joinsCopy = running && session.settled && session.startedTemporarily && !joinedCopy;
  joinedCopy = session.startedTemporarily && (joinedCopy || joinsCopy);
  const wakes = joinsCopy || (mayStart && (isStopped(session) || mayStop));
  const starts = wakes && inCharge(session) && !isExpired(session);
  mayStart = false;
  if (starts) return start().then(() => 0);
  // A change may be about to end this run. But if the operator is away, the desktop must still open.
  unsettledSince = session.settled ? null : unsettledSince ?? performance.now();
  const timeLeft = running && !isCheckpointing(session) ? unsettledSince + SETTLE_MS - performance.now() : Infinity;
  if (running && (session.settled || timeLeft <= 0)) {
    stopWaiting();
    return vnc ? openVnc(session) : openHttp(session);
  }
  failures = 0;
  if (!running) forgetRun();
  showWaiting(session, start);
  awaitChanges(session);
  if (hasNews) return 0;
  return differsFromPushed(session) ? Math.min(timeLeft, REREAD_MS) : timeLeft;
}

async function follow() {
  while (!signedOut) {
    const wait = await step().catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      if (signedOut) return;
      if (!error.passing && (error.status !== 409 || error.ofTicket)) return showRefusal(error);
      mayStart &&= !document.hidden;
      show("Reconnecting", error.message, { busy: true });
      return backOff();
    });
    if (wait === undefined) return stopWaiting();
    await pause(wait);
  }
}

onSignOutElsewhere(showSignedOut);
addEventListener("online", () => interrupt());
document.addEventListener("visibilitychange", () => document.hidden || interrupt());
// A new link for the desktop that is open changes only the fragment, which loads nothing.
addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && location.reload());
follow();
