// Goes back to plain VNC if the browser's H.264 decoder fails.
//
// noVNC draws in order, and waits without end for a frame that the decoder never returns. Messages may still
// arrive, so the heartbeat cannot be relied on to notice that the picture has frozen.

import RFB from "/novnc/core/rfb.js";

const H264 = 50;
const TICK_MS = 500;
// Ticks, unlike the clock, stop while the browser freezes the page.
const TIMEOUT_TICKS = 10;
// The desktop may also stop sending to a viewer that draws nothing, and the heartbeat then ends the connection first.
const TICKS_THAT_EXPLAIN_A_BREAK = 4;

let hasFailed = false;

const sendEncodings = RFB.messages.clientEncodings;
RFB.messages.clientEncodings = (/** @type {unknown} */ socket, /** @type {number[]} */ encodings) =>
  sendEncodings(socket, hasFailed ? encodings.filter((encoding) => encoding !== H264) : encodings);

function turnVideoOff() {
  if (!hasFailed) console.warn("The H.264 decoder does not answer. Video is off until this page is loaded again.");
  hasFailed = true;
}

/** @param {any} rfb @param {AbortSignal} ended */
export function attachVideo(rfb, ended) {
  /** @type {unknown} */
  let awaited;
  let ticks = 0;
  const timer = setInterval(() => {
    const [next] = rfb._display._renderQ;
    ticks = next?.type === "frame" && next === awaited && !document.hidden ? ticks + 1 : 0;
    awaited = next;
    if (ticks < TIMEOUT_TICKS) return;
    turnVideoOff();
    rfb.disconnect(); // The viewer connects again by itself.
  }, TICK_MS);
  ended.addEventListener("abort", () => {
    clearInterval(timer);
    if (ticks >= TICKS_THAT_EXPLAIN_A_BREAK) turnVideoOff();
  });
}
