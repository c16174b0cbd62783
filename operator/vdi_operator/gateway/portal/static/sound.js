// The sound button, and the playback behind it: sound-worker.js decodes, and sound-worklet.js plays.

import { byId, icon } from "./dom.js";
import { socketUrl } from "./live.js";

const MUTED = "sound muted";
const BLOCKED_AFTER_MS = 1000;
const GESTURES = ["pointerdown", "pointerup", "keydown", "click"];
const STATES = {
  muted: { symbol: "muted", label: "Unmute", title: "Sound is muted. Click to unmute." },
  blocked: { symbol: "muted", label: "Turn on sound", title: "Sound starts with your first click or key." },
  connecting: { symbol: "muted", label: "Mute", title: "Sound is connecting. Click to mute." },
  on: { symbol: "sound", label: "Mute", title: "Sound is on. Click to mute." },
};

const button = /** @type {HTMLButtonElement} */ (byId("sound"));

/** @param {keyof typeof STATES} state */
function show(state) {
  const { symbol, label, title } = STATES[state];
  Object.assign(button, { ariaLabel: label, title, hidden: false }).dataset.state = state;
  button.replaceChildren(icon(symbol));
}

/** Closing a context rejects each change of its state that is still pending. */
const ignoreClosing = () => {};

async function canPlay() {
  // A page on plain HTTP has neither.
  if (!globalThis.AudioDecoder || !globalThis.AudioWorkletNode) return false;
  return (await AudioDecoder.isConfigSupported({ codec: "opus", sampleRate: 48000, numberOfChannels: 2 })).supported;
}

/** Resolves once the browser lets the page play, for which most want a click or a key first. */
async function allowedToPlay(/** @type {AudioContext} */ context, /** @type {AbortSignal} */ stopped) {
  const waiting = new AbortController();
  const resume = (/** @type {Event} */ event) => {
    // The button acts on its click. If sound began before that, the same click would mute it.
    if (event.type === "click" || !event.composedPath().includes(button)) context.resume().catch(ignoreClosing);
  };
  // noVNC stops the events that it handles, so these listen on their way down.
  const options = { capture: true, signal: AbortSignal.any([waiting.signal, stopped]) };
  for (const gesture of GESTURES) addEventListener(gesture, resume, options);
  const timer = setTimeout(() => stopped.aborted || show("blocked"), BLOCKED_AFTER_MS);
  await context.resume().finally(() => clearTimeout(timer));
  waiting.abort();
}

/**
 * Plays until `stopped`, and then closes the stream. It resolves if the gateway takes the access away.
 * @param {string} url
 * @param {AbortSignal} stopped
 */
async function play(url, stopped) {
  const context = new AudioContext({ sampleRate: 48000 });
  stopped.addEventListener("abort", () => context.close());
  show(navigator.userActivation?.hasBeenActive ? "connecting" : "blocked");
  await allowedToPlay(context, stopped);
  stopped.throwIfAborted();
  show("connecting");
  await context.audioWorklet.addModule("/static/sound-worklet.js");
  stopped.throwIfAborted();

  const speakers = new AudioWorkletNode(context, "speakers", { numberOfInputs: 0, outputChannelCount: [2] });
  speakers.connect(context.destination);
  // A running context keeps the device's sound card and a thread busy, even in silence.
  context.suspend().catch(ignoreClosing);
  const worker = new Worker("/static/sound-worker.js", { type: "module" });
  stopped.addEventListener("abort", () => worker.terminate());
  worker.postMessage(url, [speakers.port]);
  await new Promise((resolve, reject) => {
    worker.onerror = reject;
    let isOpen = false;
    worker.onmessage = async ({ data }) => {
      if (stopped.aborted) return;
      if (data === "forbidden") return resolve(null);
      if (data === "quiet") return context.suspend().catch(ignoreClosing);
      // A phone may want another tap after it has interrupted the page, such as for a call.
      if (data === "playing") await allowedToPlay(context, stopped).catch(reject);
      else isOpen = data === "open";
      if (!stopped.aborted) show(isOpen ? "on" : "connecting");
    };
  });
}

/** @param {import("./features.js").Desktop} desktop */
export async function attachSound({ rfb, session, features, ended }) {
  if (!features.has("sound") || !(await canPlay()) || ended.aborted) return;
  let playback = new AbortController();

  function setMuted(/** @type {boolean} */ muted) {
    playback.abort();
    if (muted) return show("muted");
    playback = new AbortController();
    const { signal } = playback;
    // A script may fail to load while the gateway restarts. The button then offers another try.
    play(socketUrl(session, "audio"), signal).then(withdraw, () => signal.aborted || setMuted(true));
  }

  function withdraw() {
    playback.abort();
    button.hidden = true;
  }

  button.onclick = (event) => {
    if (event.detail) rfb.focus(); // After a click with the mouse, typing goes on in the desktop.
    if (button.dataset.state === "blocked") return;
    const muted = button.dataset.state !== "muted";
    localStorage.setItem(MUTED, String(muted));
    setMuted(muted);
  };
  ended.addEventListener("abort", withdraw);
  setMuted(localStorage.getItem(MUTED) === "true");
}
