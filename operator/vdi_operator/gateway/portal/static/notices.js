// The viewer's notices that come and go by themselves.

import { dismiss, notify } from "./dom.js";

const BRIEF_MS = 12_000;
const DISMISSED = "dismissed announcement";
const KEYS_THAT_TYPE_NOTHING = ["Shift", "Control", "Alt", "AltGraph", "Meta", "Tab"];

/** @type {Map<string, ReturnType<typeof setTimeout>>} */
const timers = new Map();
/** @type {string | null} */
let announced = null;
let reconnecting = false;

/**
 * Shows a notice of something that has just happened, and removes it when there has been time to read it.
 * @param {string} topic
 * @param {string} text
 * @param {{label: string, run: () => void}} [action]
 */
export function notifyBriefly(topic, text, action) {
  clearTimeout(timers.get(topic));
  notify(topic, text, action);
  timers.set(
    topic,
    setTimeout(() => dismiss(topic), BRIEF_MS),
  );
}

/** An announcement that has been dismissed stays away until it changes. @param {string | null} message */
export function showAnnouncement(message) {
  if (message === announced) return;
  announced = message;
  if (message && message !== sessionStorage.getItem(DISMISSED)) notify("announcement", message);
  else dismiss("announcement");
}

/** The notice stays until it is dismissed, because someone who types may not be looking at the screen. */
export function reportDroppedKeys() {
  notify("dropped-keys", "Some of what you typed may not have reached the desktop. Check it before you go on.");
}

/** While the viewer reconnects, every key is dropped. @param {boolean} value */
export function setReconnecting(value) {
  reconnecting = value;
}

/** Removes the notices about programs that have ended. */
export function forgetRun() {
  reconnecting = false;
  dismiss("dropped-keys");
  dismiss("cold-start");
}

addEventListener(
  "click",
  ({ target }) => {
    const dismisses = target instanceof Element && target.matches("#notice-announcement button");
    if (dismisses && announced) sessionStorage.setItem(DISMISSED, announced);
  },
  true,
);
addEventListener("keydown", ({ key, target }) => {
  if (reconnecting && target === document.body && !KEYS_THAT_TYPE_NOTHING.includes(key)) reportDroppedKeys();
});
