// The microphone button. The device is held only while the bar says so: a lost connection hides the bar, so it
// releases the device too, and a quick reconnection to the same run of the desktop takes it again.

import { api, pathOf } from "./api.js";
import { byId, dismiss, element, icon, notify } from "./dom.js";
import { socketUrl } from "./live.js";

const RESUME_MS = 30_000;
// The endings that come from the network or the gateway. A connection that just breaks has no reason.
const PASSING_ENDINGS = ["", "Silent", "GatewayStopping", "ClusterUnreachable"];
const ENCODING = { codec: "opus", sampleRate: 48000, numberOfChannels: 1, bitrate: 32_000 };
// Only this browser can cancel the echo of its speakers. The rest is left to the desktop's programs, which do it anyway.
const CAPTURE = { channelCount: 1, echoCancellation: true, noiseSuppression: false, autoGainControl: false };
const LOST = "Your microphone was turned off, because the connection to the desktop was lost.";
const CHANGED =
  "Your microphone was turned off. Your access to this desktop has changed, or its template's rules have.";
/** @type {Record<string, string>} */
const PROBLEMS = {
  NotAllowedError:
    "The browser does not let this page use the microphone. Allow it in the site's settings, beside the address, and try again.",
  NotFoundError: "This device has no microphone. Connect one and try again.",
  NotReadableError: "The microphone cannot be opened. Is another program using it?",
};
const BADGES = { off: "", asking: "", connecting: "Microphone connecting", on: "Microphone on" };

const button = /** @type {HTMLButtonElement} */ (byId("microphone"));
const badge = element("button", { id: "microphone-state", className: "badge bad", title: "Turn off", hidden: true });
button.append(icon("microphone"));
button.ariaLabel = "Microphone";
byId("states")?.append(badge);

/**
 * Set if the microphone was on when the last connection ended.
 * @type {{session: import("./features.js").Desktop["session"], ending: string, at: number} | null}
 */
let interrupted = null;

/** @param {keyof typeof BADGES} state */
function show(state) {
  button.ariaPressed = String(state !== "off");
  button.className = state === "off" ? "quiet" : "danger";
  button.title = state === "off" ? "Turn on your microphone" : "Turn off your microphone";
  Object.assign(badge, { textContent: BADGES[state], hidden: !BADGES[state] });
}

async function mayResume() {
  if (!interrupted || !PASSING_ENDINGS.includes(interrupted.ending)) return false;
  const { session, at } = interrupted;
  // The viewer reconnects without reading the session, so it may not know of a restart during the break.
  const current = await api("GET", pathOf(session)).catch(() => null);
  return current?.uid === session.uid && current.startTime === session.startTime && Date.now() - at < RESUME_MS;
}

async function canCapture() {
  // A page on plain HTTP has none of them.
  if (!globalThis.AudioEncoder || !globalThis.AudioWorkletNode || !navigator.mediaDevices) return false;
  return (await AudioEncoder.isConfigSupported(ENCODING)).supported;
}

/**
 * Sends the microphone's sound until `stopped`. If it cannot go on, it resolves with a message for the person.
 * @param {string} url
 * @param {AbortSignal} stopped
 * @returns {Promise<string>}
 */
async function capture(url, stopped) {
  show("asking");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: CAPTURE });
  const [track] = stream.getTracks();
  if (stopped.aborted) track.stop(); // It was turned off while the browser asked for permission.
  stopped.throwIfAborted();
  stopped.addEventListener("abort", () => track.stop());
  show("connecting");

  // Firefox connects a microphone only to a context at the device's own rate. The encoder resamples.
  const context = new AudioContext();
  stopped.addEventListener("abort", () => context.close());
  await context.audioWorklet.addModule("/static/microphone-worklet.js");
  stopped.throwIfAborted();
  const mono = { channelCount: 1, channelCountMode: /** @type {const} */ ("explicit") };
  const collector = new AudioWorkletNode(context, "microphone", { numberOfOutputs: 0, ...mono });
  const source = context.createMediaStreamSource(stream);
  source.connect(collector);
  // The listener also keeps the nodes from the garbage collector, as they lead to no output.
  stopped.addEventListener("abort", () => source.disconnect(collector));
  const worker = new Worker("/static/microphone-worker.js", { type: "module" });
  stopped.addEventListener("abort", () => worker.terminate());
  worker.postMessage({ url, encoding: { ...ENCODING, sampleRate: context.sampleRate } }, [collector.port]);

  return new Promise((resolve, reject) => {
    let closedSince = Infinity;
    track.onended = () => resolve("Your microphone was unplugged, or the browser took back its permission.");
    worker.onerror = reject;
    worker.onmessage = ({ data }) => {
      if (stopped.aborted) return;
      closedSince = data === "open" ? Infinity : Math.min(closedSince, Date.now());
      if (data === "forbidden") resolve(CHANGED);
      else if (Date.now() - closedSince > RESUME_MS) resolve(LOST);
      else show(data === "open" ? "on" : "connecting");
    };
  });
}

/** @param {import("./features.js").Desktop} desktop */
export async function attachMicrophone({ rfb, session, features, ended }) {
  const isOffered = features.has("microphone") && (await canCapture());
  const resumes = isOffered && (await mayResume());
  if (ended.aborted) return;
  if (interrupted && !resumes) notify("microphone", interrupted.ending === "AccessChanged" ? CHANGED : LOST);
  interrupted = null;
  if (!isOffered) return;
  /** @type {AbortController | null} */
  let running = null;

  function turnOff() {
    running?.abort();
    running = null;
    show("off");
  }

  async function turnOn() {
    dismiss("microphone");
    running = new AbortController();
    const { signal } = running;
    const problem = await capture(socketUrl(session, "microphone"), signal).catch(
      (error) => PROBLEMS[error.name] ?? `The microphone does not work in this browser. ${error.message ?? ""}`,
    );
    if (signal.aborted) return;
    turnOff();
    notify("microphone", problem);
  }

  button.onclick = (event) => {
    if (event.detail) rfb.focus(); // After a click with the mouse, typing goes on in the desktop.
    return running ? turnOff() : turnOn();
  };
  badge.onclick = turnOff;
  ended.addEventListener("abort", () => {
    if (!badge.hidden) interrupted = { session, ending: ended.reason, at: Date.now() };
    turnOff();
    button.hidden = true;
  });
  button.hidden = false;
  return resumes ? turnOn() : show("off");
}
