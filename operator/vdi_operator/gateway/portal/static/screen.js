// One connection to a VNC desktop, and the toolbar over it.

import { attachClipboard, detachClipboard, setConnected } from "./clipboard.js";
import { fitToWindow } from "./density.js";
import { byId, dismiss, icon, notify } from "./dom.js";
import { attachFeatures } from "./features.js";
import { startHeartbeat } from "./heartbeat.js";
import { attachKeyboard, showKeyboard } from "./keyboard.js";
import { openSocket, watchLive } from "./live.js";
import { reportDroppedKeys, showAnnouncement } from "./notices.js";
import { showPeople } from "./people.js";
import { ScaledRFB } from "./scaled-rfb.js";
import { attachVideo } from "./video.js";
import { showWarning } from "./warning.js";

const PANELS = ["clipboard", "files", "keys", "people"];
const FEATURES_MS = 2000;

let rfb, ownersWindows = [];

/**
 * Resolves when the connection has ended: with the reason that the gateway gave, with "Silent" if nothing answered
 * in time, or with the reason of `signal`.
 */
export function connect(session, { timeout, signal, onConnected }) {
  const socket = openSocket(session, "vnc");
  const controls = session.access === "Control";
  const ending = new AbortController();
  let resolve, ended, stopHeartbeat, stopWatching;
  const deadline = setTimeout(() => end("Silent"), timeout);

  /** This does not wait for the close handshake, which a dead socket never completes. */
  function end(reason) {
    if (ended) return;
    ended = true;
    ending.abort(reason);
    clearTimeout(deadline);
    if (stopHeartbeat?.()) reportDroppedKeys();
    stopWatching?.();
    showOverdue(false);
    showWarning(null);
    detachClipboard();
    showPanel(null);
    rfb.disconnect();
    byId("typing").blur(); // Or it would swallow keys until noVNC gives up on the socket.
    byId("controls").hidden = true;
    resolve(reason);
  }

  function showOverdue(overdue) {
    if (!overdue) return dismiss("overdue");
    const action = { label: "Reconnect", run: () => end("Silent") };
    notify("overdue", "The desktop is not answering. Still waiting, because the network may only be slow.", action);
  }

  signal.addEventListener("abort", () => end(signal.reason));
  socket.addEventListener("close", (event) => end(event.reason)); // noVNC does not pass the reason on.
  rfb = Object.assign(new ScaledRFB(byId("screen"), socket), {
    viewOnly: !controls,
    scaleViewport: true,
    // density.js turns this on, once it knows the desktop's scale. A guest's window must not rearrange the owner's.
    resizeSession: false,
    background: "#11141d",
  });
  rfb.addEventListener("disconnect", () => end(""));
  rfb.addEventListener("connect", () => {
    clearTimeout(deadline);
    stopHeartbeat = startHeartbeat(socket, { onOverdue: showOverdue, onSilence: () => end("Silent") });
    byId("name").textContent = session.role === "Owner" ? session.title : `${session.title} · ${session.user}`;
    byId("view-only").hidden = controls;
    byId("show-keys").hidden = !controls;
    byId("show-clipboard").hidden = !session.pasteIn && !session.copyOut;
    byId("controls").hidden = false;
    attachClipboard(rfb, socket, session);
    attachKeyboard(rfb);
    attachVideo(rfb, ending.signal);
    attachFeatures({ rfb, session, ended: ending.signal });
    // An agent that hangs must not keep the desktop from fitting the window.
    if (session.role === "Owner") setTimeout(() => ended || rfb.resizeSession || fitToWindow(rfb), FEATURES_MS);
    stopWatching = watchLive(
      session,
      ({ comingStop, connected, announcement }) => {
        showWarning(comingStop, session);
        showAnnouncement(announcement);
        followConnected(connected);
      },
      (reason) => (reason === "SignedOut" ? end(reason) : followConnected(null)),
    );
    onConnected();
    rfb.focus();
  });
  return new Promise((settle) => (resolve = settle));
}

function followConnected(connected) {
  showPeople(connected);
  setConnected(connected);
  if (!connected) return;
  const before = ownersWindows;
  ownersWindows = connected.filter(({ role, access }) => role === "Owner" && access === "Control").map(({ id }) => id);
  if (before.some((id) => !ownersWindows.includes(id))) fitDesktop();
}

function fitDesktop() {
  if (rfb?.resizeSession && !byId("controls").hidden && !document.hidden) fitToWindow(rfb);
}

function showPanel(shown) {
  for (const panel of PANELS) {
    byId(panel).hidden = panel !== shown;
    byId(`show-${panel}`).ariaExpanded = panel === shown;
  }
  showKeyboard(shown === "keys");
  if (shown) byId(shown).dispatchEvent(new Event("open"));
  if (shown === "clipboard") byId("clipboard-text").focus();
}

function togglePanel(panel) {
  const opens = byId(panel).hidden;
  showPanel(opens ? panel : null);
  if (!opens) focusDesktop();
}

function showToolbar(shown) {
  byId("toolbar").hidden = !shown;
  byId("handle").ariaExpanded = shown;
  if (!shown && byId("keys").hidden) showPanel(null);
}

function focusDesktop() {
  if (byId("controls").hidden) return;
  if (byId("keys").hidden) rfb.focus();
  else showKeyboard(true);
}

function backToDesktop() {
  showToolbar(false);
  focusDesktop();
}

async function toggleFullScreen() {
  if (document.fullscreenElement) return document.exitFullscreen();
  await document.documentElement.requestFullscreen();
  // Where the browser allows it, Escape and Alt+Tab then go to the desktop.
  await navigator.keyboard?.lock?.().catch(() => {});
}

const ICONS = { leave: "back", "show-clipboard": "clipboard", "show-files": "folder", "show-keys": "keyboard", "full-screen": "expand", handle: "down" };
for (const [id, name] of Object.entries(ICONS)) byId(id).prepend(icon(name));
for (const panel of PANELS) byId(`show-${panel}`).onclick = () => togglePanel(panel);
byId("handle").onclick = () => (byId("toolbar").hidden ? showToolbar(true) : backToDesktop());
byId("controls").addEventListener("keydown", (event) => event.key === "Escape" && backToDesktop());
Object.assign(byId("full-screen"), { hidden: !document.fullscreenEnabled, onclick: toggleFullScreen });
document.onfullscreenchange = () => {
  byId("full-screen").ariaPressed = Boolean(document.fullscreenElement);
  backToDesktop();
};
byId("notices").addEventListener("click", focusDesktop);
byId("bar").onmousedown = (event) => event.preventDefault(); // The keyboard stays with the desktop.
document.addEventListener("visibilitychange", fitDesktop);
// noVNC overlooks a change of the window's size if an answer to the heartbeat arrives in the same frame.
new ResizeObserver(() => {
  fitDesktop();
  if (rfb && !byId("controls").hidden) rfb.scaleViewport = true;
}).observe(byId("screen"));

// noVNC stops the events that it handles, so these listen on their way down.
byId("screen").addEventListener("pointerdown", () => showToolbar(false), true);
byId("screen").addEventListener("keydown", () => showToolbar(false), true);
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey && event.altKey && event.shiftKey && event.code === "KeyM")) return;
  event.preventDefault();
  event.stopPropagation();
  dispatchEvent(new Event("blur")); // At which noVNC releases the keys that are down.
  showToolbar(true);
  byId("leave").focus();
}, true);
