// Notices when a VNC connection has gone silent, which a browser takes minutes to report.
//
// After a second with no message, the heartbeat asks for one pixel. Every VNC server answers that, the gateway passes
// it for people who only watch, and it is not input, so it keeps no desktop awake. Any message counts as the answer.
//
// Time is counted in ticks of a timer. If the browser throttles or freezes the page, the count slows down with it,
// and an answer that is waiting to be delivered is not taken for silence.

const TICK_MS = 250;
const SECOND = 1000 / TICK_MS;
const TIMEOUT = 3 * SECOND;

// A page sees nothing of a message until all of it has arrived, so a slow link is silent during a large one.
// The gateway sends at most 32 KiB in a message.
const SLOW_LINK_TIMEOUT = 30 * SECOND;
const SLOW_LINK_MEMORY = 300 * SECOND;
const FAST_BYTES_PER_SECOND = 128 * 1024;
const LARGE_BYTES = 8 * 1024;
const SLOWEST_UPLOAD_BYTES_PER_TICK = (16 * 1024) / SECOND;

// A FramebufferUpdateRequest that is not incremental, for 1x1 at 0,0 (RFC 6143, section 7.5.3).
const ONE_PIXEL = Uint8Array.of(3, 0, 0, 0, 0, 0, 0, 1, 0, 1);
const KEY_EVENT = 4;
const QEMU_KEY_EVENT = 255;
const FIRST_MODIFIER = 0xffe1;
const LAST_MODIFIER = 0xffee;

/** Whether a message presses a key other than a modifier. @param {Uint8Array} message */
function pressesKey(message) {
  const plain = message.length === 8 && message[0] === KEY_EVENT && message[1];
  const extended = message.length === 12 && message[0] === QEMU_KEY_EVENT && message[3];
  if (!plain && !extended) return false;
  const keysym = new DataView(message.buffer, message.byteOffset).getUint32(4);
  return keysym < FIRST_MODIFIER || keysym > LAST_MODIFIER;
}

/**
 * Watches a socket whose RFB handshake is complete.
 * @param {WebSocket} socket
 * @param {object} listeners
 * @param {(overdue: boolean) => void} listeners.onOverdue Called with true when an answer is late but may still come,
 *   and with false when it has come.
 * @param {() => void} listeners.onSilence Called when the connection counts as lost.
 * @returns {() => boolean} Stops the heartbeat, and returns whether typed keys may not have arrived.
 */
export function startHeartbeat(socket, { onOverdue, onSilence }) {
  let now = 0;
  let heardAt = 0;
  let received = 0;
  let slowUntil = 0;
  let uploadingUntil = 0;
  /** @type {number | null} */
  let askedAt = null;
  /** @type {number | null} */
  let typedAt = null;

  const send = socket.send.bind(socket);
  socket.send = (/** @type {Uint8Array<ArrayBuffer>} */ message) => {
    if (pressesKey(message)) typedAt = now;
    // The request for a pixel waits behind a large paste, in buffers that a page cannot see.
    if (message.length >= LARGE_BYTES) {
      uploadingUntil = Math.max(now, uploadingUntil) + message.length / SLOWEST_UPLOAD_BYTES_PER_TICK;
    }
    send(message);
  };

  socket.addEventListener("message", ({ data }) => {
    if (data.byteLength >= LARGE_BYTES) {
      // A large message that follows the last one promptly shows that the link is not slow, or no longer.
      if (now <= heardAt + SECOND + 1) slowUntil = 0;
      else if (askedAt !== null && now > askedAt + 1) slowUntil = now + SLOW_LINK_MEMORY;
    }
    if (askedAt !== null && now >= askedAt + TIMEOUT) onOverdue(false);
    // A message that comes sooner may have set out before the key arrived.
    if (typedAt !== null && now >= typedAt + SECOND) typedAt = null;
    received += data.byteLength;
    heardAt = now;
    askedAt = null;
  });

  const timer = setInterval(() => {
    now++;
    if (askedAt !== null) {
      // A link that delivered little in its first second may still be busy with the first picture.
      const unproven = heardAt < SECOND && received < FAST_BYTES_PER_SECOND;
      const timeout = unproven || now < slowUntil ? SLOW_LINK_TIMEOUT : TIMEOUT;
      if (now >= Math.max(askedAt, uploadingUntil) + timeout) onSilence();
      else if (now === askedAt + TIMEOUT) onOverdue(true);
    } else if (now >= heardAt + SECOND && !document.hidden && socket.readyState === WebSocket.OPEN) {
      askedAt = now;
      send(ONE_PIXEL);
    }
  }, TICK_MS);

  return () => {
    clearInterval(timer);
    return typedAt !== null;
  };
}
