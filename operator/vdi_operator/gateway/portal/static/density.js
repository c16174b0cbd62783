// Fits the desktop to its owner's window, with one desktop pixel for each pixel of a dense screen.
//
// The agent is asked first, and noVNC asks for the new size only once the agent has answered. In the other order,
// the desktop would squeeze its windows into a screen that is about to be scaled.

import { byId, icon } from "./dom.js";
import { openSocket } from "./live.js";

const MAX_RATIO = 3;
const MAX_PIXELS = 3840 * 2400;
const RETRY_MS = 3000;
const SLOW_RETRY_MS = 15_000;
// To give up on an agent that is only slow would resize the screen in the middle of its work.
const ANSWER_MS = 90_000;
const TURNED_OFF = "sharp off";

const [toggle, area] = /** @type {HTMLElement[]} */ (["sharp", "screen"].map(byId));

/** @type {(() => void) | null} Set while the agent decides when the desktop is resized. */
let askAgent = null;
let isOff = localStorage.getItem(TURNED_OFF) !== null;

/** Makes the desktop follow this window, which another of the owner's may have resized. @param {any} rfb */
export function fitToWindow(rfb) {
  if (askAgent) askAgent();
  else rfb.resizeSession = true; // noVNC asks for the window's size whenever this is set.
}

function wantedScreen() {
  const { width, height } = area.getBoundingClientRect();
  // Steps of a quarter keep a large window from being rescaled all the while that it is dragged.
  const most = Math.floor(4 * Math.sqrt(MAX_PIXELS / (width * height))) / 4;
  const ratio = isOff ? 1 : Math.max(1, Math.min(devicePixelRatio, MAX_RATIO, most));
  const [w, h] = [width, height].map((length) => Math.floor(length * ratio));
  return { w, h, ratio };
}

function showButton() {
  Object.assign(toggle, { hidden: !askAgent || devicePixelRatio <= 1, ariaPressed: String(!isOff) });
}

/** @param {import("./features.js").Desktop} desktop */
export function attachDensity({ rfb, session, features, ended }) {
  rfb.scalesCursor = features.has("scale");
  rfb.scaleViewport = true;
  if (session.role !== "Owner") return;
  if (features.has("scale")) holdScale(rfb, session, ended);
  else fitToWindow(rfb);
}

/**
 * The desktop keeps its scale for as long as this socket is open.
 * @param {any} rfb
 * @param {import("./features.js").Desktop["session"]} session
 * @param {AbortSignal} ended
 */
function holdScale(rfb, session, ended) {
  const socket = openSocket(session, "scale");
  /** @type {ReturnType<typeof wantedScreen> | null} */
  let asked = null;
  let [timer, wasAnswered] = [setTimeout(giveUp, ANSWER_MS), false];

  function ask() {
    if (asked || socket.readyState !== WebSocket.OPEN) return;
    asked = wantedScreen();
    const size = [asked.w, asked.h].map((length) => Math.min(Math.max(length, 10), 9999));
    socket.send(new TextEncoder().encode([Math.round(asked.ratio * 100), ...size].join(" ")));
    clearTimeout(timer);
    timer = setTimeout(giveUp, ANSWER_MS);
  }

  function leave() {
    clearTimeout(timer);
    ended.removeEventListener("abort", leave);
    socket.onclose = null;
    socket.close();
    askAgent = null;
    showButton();
  }

  /** An agent that has only just gone may be back at the next try. Without one, the desktop is at 100%. */
  function giveUp() {
    leave();
    if (wasAnswered) askAgent = () => {};
    else Object.assign(rfb, { dense: null, resizeSession: true, scaleViewport: true });
    const retry = setTimeout(
      () => ended.aborted || holdScale(rfb, session, ended),
      wasAnswered ? RETRY_MS : SLOW_RETRY_MS,
    );
    ended.addEventListener("abort", () => {
      clearTimeout(retry);
      askAgent = null;
    });
  }

  socket.onopen = ask;
  socket.onclose = giveUp;
  socket.onmessage = () => {
    clearTimeout(timer);
    const answered = asked;
    [asked, wasAnswered] = [null, true];
    if (JSON.stringify(answered) !== JSON.stringify(wantedScreen())) return ask();
    Object.assign(rfb, { dense: answered, resizeSession: true, scaleViewport: true });
  };
  ended.addEventListener("abort", leave);
  askAgent = ask;
  showButton();
}

/** A move to another monitor can change the ratio and leave the window's size as it is. */
function watchRatio() {
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchRatio, { once: true });
  showButton();
  if (!document.hidden) askAgent?.();
}

toggle.prepend(icon("sharp"));
toggle.onclick = () => {
  isOff = !isOff;
  if (isOff) localStorage.setItem(TURNED_OFF, "");
  else localStorage.removeItem(TURNED_OFF);
  showButton();
  askAgent?.();
};
watchRatio();
