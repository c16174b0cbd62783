// Text between this device and the desktop: by itself where the browser allows that, and through a panel.

import { onClipboardKeys } from "./clipboard-keys.js";
import { byId, dismiss, setText } from "./dom.js";
import { notifyBriefly } from "./notices.js";

const MAX_BYTES = 256 * 1024;
const NEGOTIATION_MS = 250;
const USE_THE_PANEL = "To paste from your device, use Clipboard in the toolbar.";

const text = byId("clipboard-text"), sync = byId("clipboard-sync"), note = byId("clipboard-note");

let rfb, session;
let seenOnDevice; // So that an old text here does not replace a newer one on the desktop.
let unwritten = null; // A page may write the clipboard only while it has the focus.
let negotiated = false;
let alone; // Whether nobody else is connected. Undefined until the gateway has spoken, and null if it cannot tell.
let wasWatched = false; // Someone else has been connected since the device's clipboard was last read.
let withheld = false; // The device's text may have been copied while they were.
let onDesktop = null; // The device's text, while the desktop is known to have nothing newer.
let copiedOnDesktop = false; // Since the person was last in another window.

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
  if (alone === false) [wasWatched, unwritten] = [true, null];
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
  return true;
}

function receive(value) {
  text.value = value;
  [onDesktop, withheld, copiedOnDesktop] = [null, false, true];
  unwritten = sync.checked && alone !== false ? value : null;
  exchange();
}

/** Browsers without this permission would show a "Paste" menu at every read. */
async function mayRead() {
  return (await navigator.permissions.query({ name: "clipboard-read" })).state !== "denied";
}

const maySync = () => rfb && negotiated && sync.checked && alone;

async function exchange() {
  if (!maySync() || !document.hasFocus()) return;
  try {
    if (unwritten !== null) {
      const value = unwritten;
      unwritten = null;
      await navigator.clipboard.writeText(value);
      [seenOnDevice, wasWatched] = [value, false];
    } else if (session.pasteIn && (await mayRead())) {
      const value = (await navigator.clipboard.readText()).replaceAll("\r\n", "\n");
      if (!maySync()) return; // Someone may have joined during the read.
      // Someone who seems to have left may only be reconnecting, so what was copied meanwhile stays here.
      const withhold = wasWatched;
      wasWatched = false;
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
  withheld = !send(seenOnDevice);
}

/** The desktop pastes its own older text when the device's has not reached it, so this says why. */
function explainPaste() {
  if (!rfb || copiedOnDesktop) return;
  const tell = (message, action) => notifyBriefly("clipboard", message, action);
  if (!session.pasteIn) return tell("Text from your device cannot be pasted into this desktop.");
  if (!sync.checked) return tell(`Clipboard syncing is off. ${USE_THE_PANEL}`);
  if (whyPaused()) return notifyBriefly("sync-paused", `${whyPaused()} ${USE_THE_PANEL}`);
  if (!withheld) return;
  tell("What you copied while someone else was connected was not sent.", { label: "Send it", run: sendWithheld });
}

function explainCopy() {
  if (!rfb) return;
  // Ctrl+C also interrupts a program, so the notice is not repeated at each press.
  if (!session.copyOut && !copiedOnDesktop) notifyBriefly("clipboard", "Text cannot be copied out of this desktop.");
  [onDesktop, copiedOnDesktop] = [null, true];
}

onClipboardKeys({ copy: explainCopy, paste: explainPaste });
// A desktop that may not be copied from does not report a cut from a menu, so any click may be one.
byId("screen").addEventListener("pointerdown", () => session?.copyOut || (onDesktop = null), true);
addEventListener("focus", () => {
  copiedOnDesktop = false;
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
