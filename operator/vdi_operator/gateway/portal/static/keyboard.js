// Takes all typing for the desktop in a hidden text field, because no input method runs on noVNC's canvas.
// The Keyboard panel raises a tablet's own keyboard, and adds the keys that it lacks.

import Keyboard from "/novnc/core/input/keyboard.js";
import KeyTable from "/novnc/core/input/keysym.js";
import keysyms from "/novnc/core/input/keysymdef.js";
import { button, byId } from "./dom.js";
import { KeyQueue, needsSpareKeycode } from "./key-queue.js";
import { reportDroppedKeys } from "./notices.js";

const MODIFIERS = { Ctrl: KeyTable.XK_Control_L, Alt: KeyTable.XK_Alt_L, Super: KeyTable.XK_Super_L };
const KEYS = {
  Esc: KeyTable.XK_Escape, Tab: KeyTable.XK_Tab, Del: KeyTable.XK_Delete,
  "←": KeyTable.XK_Left, "↓": KeyTable.XK_Down, "↑": KeyTable.XK_Up, "→": KeyTable.XK_Right,
};
const FILLER = " ".repeat(64); // Backspace in an empty field causes no event.
const INPUT_METHOD_KEY_CODE = 229;

const field = byId("typing");
const held = new Map();
const queue = new KeyQueue();
let rfb, typed;
let panelShown = false, sentAKey = false;

export function attachKeyboard(connection) {
  rfb = connection;
  sentAKey = false;
  rfb.addEventListener("disconnect", () => {
    if (rfb !== connection) return;
    if (queue.clear()) reportDroppedKeys();
    field.blur(); // The field would swallow Tab and Enter.
  });
}

export function showKeyboard(shown) {
  if (rfb) rfb.focusOnClick = !shown; // A tap on the desktop would put the keyboard away.
  const focused = document.activeElement === field;
  if (shown !== panelShown) field.blur(); // A tablet reads inputMode when the field gets the focus.
  panelShown = shown;
  if (!shown) releaseModifiers();
  if (shown || focused) focusField();
}

function focusField() {
  field.inputMode = panelShown || !navigator.maxTouchPoints ? "text" : "none";
  field.focus({ preventScroll: true });
  refill();
}

function refill() {
  field.value = typed = panelShown ? FILLER : "";
  field.setSelectionRange(typed.length, typed.length);
}

function enqueue(keysym, send) {
  // At the first key from VNC, the X server reloads its keymap, which drops a character that was just added to it.
  if (!sentAKey && needsSpareKeycode(keysym)) rfb.sendKey(KeyTable.XK_Shift_L, null);
  sentAKey ||= Boolean(keysym);
  queue.add(keysym, send);
}

function sendKey(keysym, down) {
  enqueue(keysym, () => rfb.sendKey(keysym, null, down));
}

function releaseModifiers() {
  for (const [keysym, key] of held) {
    sendKey(keysym, false);
    key.ariaPressed = false;
  }
  held.clear();
}

function press(keysym) {
  sendKey(keysym);
  releaseModifiers();
}

/** It stays down for the next key. */
function modifier(label, keysym) {
  const key = button(label, () => {
    const down = !held.delete(keysym);
    if (down) held.set(keysym, key);
    key.ariaPressed = down;
    sendKey(keysym, down);
  }, "");
  key.ariaPressed = false;
  return key;
}

// On-screen keyboards and input methods report no keys, only what became of the text.
function sendEdit() {
  const before = [...typed], after = [...field.value];
  let same = 0;
  while (same < before.length && before[same] === after[same]) same++;
  for (let count = same; count < before.length; count++) press(KeyTable.XK_BackSpace);
  for (const letter of after.slice(same)) press(letter === "\n" ? KeyTable.XK_Return : keysyms.lookup(letter.codePointAt()));
  typed = field.value;
}

// An on-screen keyboard composes every word, so with the panel shown each step is sent. Otherwise the field shows
// the unfinished text, and the desktop gets only the commit.
function readField(composing) {
  field.classList.toggle("composing", Boolean(composing) && !panelShown);
  if (panelShown || !composing) sendEdit();
  if (!composing && (!typed || typed.length > 4 * FILLER.length)) refill();
}

field.oninput = (event) => readField(event.isComposing);
field.addEventListener("compositionend", () => readField(false));

// A key that an input method takes, such as the Enter that picks a candidate, is not for the desktop.
// This listener must come before noVNC's.
field.addEventListener("keydown", (event) => {
  if (event.isComposing || event.keyCode === INPUT_METHOD_KEY_CODE) event.stopImmediatePropagation();
  else if (!panelShown) refill(); // Not at each commit: Korean starts its next syllable in the same keystroke.
});
// The browser's own Paste command would type the device's clipboard on the desktop.
field.addEventListener("paste", (event) => panelShown || event.preventDefault());

const realKeys = new Keyboard(field);
realKeys.onkeyevent = (keysym, code, down, numLock, capsLock) => {
  // The handler of noVNC's canvas. Unlike sendKey, it keeps the desktop's Caps Lock and Num Lock in step.
  enqueue(keysym, () => rfb._handleKeyEvent(keysym, code, down, numLock, capsLock));
  if (!down) releaseModifiers();
};
realKeys.grab();

byId("screen").addEventListener("focusin", (event) => {
  if (event.target !== field && rfb && !rfb.viewOnly) focusField();
});

byId("keys").append(
  ...Object.entries(MODIFIERS).map(([label, keysym]) => modifier(label, keysym)),
  ...Object.entries(KEYS).map(([label, keysym]) => button(label, () => press(keysym), "")),
);
byId("keys").onmousedown = (event) => event.preventDefault(); // The field keeps the focus.
