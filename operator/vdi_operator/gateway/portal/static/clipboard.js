// Text between this device and the desktop: by itself where the browser allows that, and through a panel.

import { onClipboardKeys } from "./clipboard-keys.js";
import { byId, dismiss, setText } from "./dom.js";
import { notifyBriefly } from "./notices.js";

const MAX_BYTES = 256 * 1024;
const NEGOTIATION_MS = 250;
const USE_THE_PANEL = "To paste from your device, use Clipboard in the toolbar.";
const WATCHED = "What you copied while someone else was connected was not sent.";
const RELOADED = "The desktop kept its own clipboard when this page loaded. Your device's text was not sent.";

const text = byId("clipboard-text"), sync = byId("clipboard-sync"), note = byId("clipboard-note");

let rfb, session;
let seenOnDevice; // So that an old text here does not replace a newer one on the desktop.
let unwritten = null; // A page may write the clipboard only while it has the focus.
let negotiated = false;
let alone; // Whether nobody else is connected. Undefined until the gateway has spoken, and null if it cannot tell.
let withholdNext = null; // Why the next text that is read from the device must stay there: WATCHED or RELOADED.
let withheld = null; // Why the last one did.
let unreadable = false; // The browser does not let this page read the device's clipboard.
let onDesktop = null; // The device's text, while the desktop is known to have nothing newer.
let copiedOnDesktop = false; // Since the person was last in another window.
let explained = false; // A paste has had its notice since then.

const keyOf = ({ uid }) => `keep clipboard ${uid}`;

/**
 * A reload forgets which text the device had, so the tab notes whether sending it could do harm.
 * It stores neither the text nor a hash, from which a password could be guessed.
 */
function keepAcrossReload(keep) {
  if (keep) sessionStorage.setItem(keyOf(session), session.startTime);
  else sessionStorage.removeItem(keyOf(session));
}

export function attachClipboard(connection, socket, current) {
  // Another person's desktop could read every password that is copied here, so there it is a choice.
  // A ticket makes anyone its owner, so only the owner that this browser already knows counts.
  if (!session && current.role === "Owner") {
    sync.checked = (localStorage.owner ??= current.user) === current.user;
    if (!sync.checked && (current.pasteIn || current.copyOut)) {
      const hint = "Clipboard syncing is off, because someone else has used this browser.";
      notifyBriefly("sync-off", hint, { label: "Turn it on", run: turnOn });
    }
  }
  if (!session && sessionStorage.getItem(keyOf(current)) === current.startTime) withholdNext = RELOADED;
  // A desktop forgets a text when the connection that offered it ends. Any other text outlasts a reconnect.
  if (!withheld && (onDesktop !== null || session?.startTime !== current.startTime)) seenOnDevice = undefined;
  [rfb, session, negotiated, alone] = [connection, current, false, undefined];
  text.readOnly = byId("clipboard-send").hidden = !session.pasteIn;
  byId("clipboard-copy").hidden = !session.copyOut;
  showState();
  if (session.copyOut) rfb.addEventListener("clipboard", (event) => receive(event.detail.text));
  // Until the desktop has said that it takes UTF-8, noVNC would send Latin-1.
  socket.addEventListener("message", () => setTimeout(() => {
    negotiated ||= rfb === connection;
    exchange();
  }, NEGOTIATION_MS), { once: true });
}

export function detachClipboard() {
  rfb = null;
  dismiss("sync-paused");
  dismiss("clipboard");
}

/** Syncing pauses unless `connected` shows that nobody else could paste what is copied on this device. */
export function setConnected(connected) {
  const before = alone;
  alone = connected && connected.every(({ you }) => you);
  if (alone === before) return;
  if (alone === false) {
    [withholdNext, unwritten] = [WATCHED, null];
    keepAcrossReload(true);
  }
  dismiss("sync-paused");
  showState();
  exchange();
}

function whyPaused() {
  if (!sync.checked || alone || alone === undefined) return null;
  return `Clipboard syncing is paused while ${alone === null ? "it is not known who" : "someone else"} is connected.`;
}

function showState() {
  const state = sync.checked ? whyPaused() && "Clipboard sync paused" : "Clipboard sync off";
  setText(byId("sync-state"), state ?? "");
  byId("sync-state").hidden = !state || !(session.pasteIn || session.copyOut);
  note.textContent = whyPaused() ?? rule();
}

function rule() {
  if (!session.pasteIn) return "Text can be copied out of this desktop, but not pasted in.";
  if (!session.copyOut) return "Text can be pasted into this desktop, but not copied out.";
  return "What you copy on the desktop appears here.";
}

function send(value) {
  // As it travels: with CRLF, and a NUL at its end.
  if (new Blob([value.replace(/\r?\n/g, "\r\n")]).size + 1 > MAX_BYTES) {
    notifyBriefly("clipboard", "The text was not sent to the desktop: the clipboard takes at most 256 KiB.");
    return false;
  }
  dismiss("clipboard");
  rfb?.clipboardPasteFrom(value);
  keepAcrossReload(withholdNext === WATCHED);
  return true;
}

/** The desktop may now have a newer text than the device. */
function noteDesktopCopy() {
  onDesktop = null;
  keepAcrossReload(true);
}

function receive(value) {
  text.value = value;
  [withheld, copiedOnDesktop] = [null, true];
  noteDesktopCopy();
  unwritten = sync.checked && alone !== false ? value : null;
  exchange();
}

/** Returns the device's text, or null if the browser does not give it. */
async function readDevice() {
  try {
    // Browsers without this permission throw here. They would show a "Paste" menu at every read.
    const { state } = await navigator.permissions.query({ name: "clipboard-read" });
    unreadable = state !== "granted"; // The read lasts as long as the browser's question goes unanswered.
    if (state === "denied") return null;
    const value = await navigator.clipboard.readText();
    unreadable = false;
    return value.replaceAll("\r\n", "\n");
  } catch {
    unreadable = true;
    return null;
  }
}

const maySync = () => rfb && negotiated && sync.checked && alone;

async function exchange() {
  if (!maySync() || !document.hasFocus()) return;
  try {
    if (unwritten !== null) {
      const value = unwritten;
      unwritten = null;
      await navigator.clipboard.writeText(value);
      [seenOnDevice, withholdNext] = [value, null];
      keepAcrossReload(false);
    } else if (session.pasteIn) {
      const value = await readDevice();
      if (value === null || !maySync()) return; // Someone may have joined during the read.
      // Someone who seems to have left may only be reconnecting, so what was copied meanwhile stays here.
      const withhold = withholdNext;
      withholdNext = null;
      if (!value || value === seenOnDevice) return;
      [seenOnDevice, withheld, onDesktop] = [value, withhold, null];
      if (withheld || !send(value)) return;
      onDesktop = value;
      if (document.activeElement !== text) text.value = value;
    }
  } catch {
    // The browser says no, which leaves the panel.
  }
}

function turnOn() {
  sync.checked = true;
  sync.onchange();
}

function sendWithheld() {
  if (send(seenOnDevice)) [withheld, onDesktop] = [null, seenOnDevice];
}

/** The desktop pastes its own older text when the device's has not reached it, so this says why. */
function explainPaste() {
  if (!rfb) return;
  if (copiedOnDesktop) return session.copyOut || dismiss("clipboard"); // That notice was about the copy.
  const tell = (message, action) => notifyBriefly("clipboard", message, action);
  if (!session.pasteIn) return tell("Text from your device cannot be pasted into this desktop.");
  if (!sync.checked) return tell(`Clipboard syncing is off. ${USE_THE_PANEL}`);
  if (whyPaused()) return notifyBriefly("sync-paused", `${whyPaused()} ${USE_THE_PANEL}`);
  const offer = { label: "Send it", run: sendWithheld };
  if (withheld === WATCHED) return tell(WATCHED, offer);
  // The desktop's own text may well be the one that is wanted, so these notices are not repeated at each paste.
  if (explained || !(withheld || unreadable)) return;
  explained = true;
  if (unreadable) tell(`This browser does not let the page read your device's clipboard. ${USE_THE_PANEL}`);
  else tell(withheld, offer);
}

function explainCopy() {
  if (!rfb) return;
  // Ctrl+C also interrupts a program, so the notice is not repeated at each press.
  if (!session.copyOut && !copiedOnDesktop) notifyBriefly("clipboard", "Text cannot be copied out of this desktop.");
  copiedOnDesktop = true;
  noteDesktopCopy();
}

onClipboardKeys({ copy: explainCopy, paste: explainPaste });
// A desktop that may not be copied from does not report a cut from a menu, so any click may be one.
byId("screen").addEventListener("pointerdown", () => rfb && !session.copyOut && noteDesktopCopy(), true);
addEventListener("focus", () => {
  copiedOnDesktop = explained = false;
  exchange();
});
navigator.clipboard?.addEventListener("clipboardchange", exchange);
sync.onchange = () => {
  if (sync.checked && session.role === "Owner") localStorage.owner = session.user;
  dismiss("sync-off");
  dismiss("sync-paused");
  dismiss("clipboard");
  showState();
  exchange();
};
byId("clipboard-send").onclick = () => {
  const sent = send(text.value);
  if (sent) [onDesktop, copiedOnDesktop] = [null, true];
  note.textContent = sent ? "Sent. Paste it on the desktop." : rule();
};
byId("clipboard-copy").onclick = () => {
  text.select();
  navigator.clipboard.writeText(text.value).then(
    () => (note.textContent = "Copied."),
    () => (note.textContent = "The browser did not allow that. Copy the selected text yourself."),
  );
};
