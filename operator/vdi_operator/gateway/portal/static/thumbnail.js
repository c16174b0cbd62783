// Keeps one desktop's small picture current, for as long as somebody can see it.

import { element } from "./dom.js";
import { openSocket } from "./live.js";

const FRAME_MS = 3000;
// A screen that changes all over, as in a film, sends large frames. It then gets fewer of them.
const BYTES_PER_TURN = 100_000;
const MAX_TURNS = 3;
const OVERDUE_MS = 10_000;
const TIMEOUT_MS = 30_000;
const [MIN_RETRY_MS, MAX_RETRY_MS] = [2000, 60_000];
/** A tile that is only scrolled past makes no connection. */
const CONNECT_AFTER_MS = 200;
// A connection outlasts a short look elsewhere. Each new one is announced to the desktop's owner, and is audited.
const KEEP_PAUSED_MS = 60_000;
/** Browsers allow about 200 websockets. */
const MAX_PAUSED = 64;
const MAX_WIDTH = 640;

const CONNECTING = "Connecting…";
const NO_ANSWER = "The desktop does not answer.";
/** By the reason that the gateway closed with. @type {Record<string, string>} */
const FAILURES = {
  desktop_unreachable: NO_ANSWER,
  too_many: "You have too many connections open.",
  Silent: NO_ANSWER,
  TooLarge: "Its screen is too large to show here.",
};

/** The paused thumbnails that are still connected, the oldest first. @type {Set<Thumbnail>} */
const paused = new Set();

export class Thumbnail {
  #canvas = element("canvas", { width: 0, height: 0 });
  #caption = element("span", {}, CONNECTING);
  node = element("div", { className: "picture" }, this.#canvas, this.#caption);

  #session;
  #isWatched = false;
  #retryMs = MIN_RETRY_MS;
  /** What the frames have taken that the turns since then have not made up for. */
  #bytes = 0;
  /** @type {any} */
  #rfb = null;
  /** When the frame that has not come yet was asked for. @type {number | null} */
  #askedAt = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {{namespace: string, name: string}} session */
  constructor(session) {
    this.#session = session;
  }

  /** @param {boolean} isWatched Whether the tile is on screen, in a tab that is visible. */
  setWatched(isWatched) {
    if (isWatched === this.#isWatched) return;
    this.#isWatched = isWatched;
    paused.delete(this);
    if (isWatched) return this.#after(CONNECT_AFTER_MS, () => this.#advance());
    this.#after(KEEP_PAUSED_MS, () => this.close());
    if (!this.#rfb) return;
    this.#rfb.release();
    this.#bytes = 0;
    paused.add(this);
    if (paused.size > MAX_PAUSED) [...paused][0].close();
  }

  close() {
    this.#isWatched = false;
    this.#disconnect(CONNECTING);
  }

  /** @param {number} delay @param {() => void} run */
  #after(delay, run) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(run, delay);
  }

  #advance() {
    this.#after(FRAME_MS, () => this.#advance());
    if (!this.#rfb) return void this.#connect();
    if (this.#askedAt === null) {
      this.#bytes = Math.max(Math.min(this.#bytes, MAX_TURNS * BYTES_PER_TURN) - BYTES_PER_TURN, 0);
      if (this.#bytes) return;
      this.#askedAt = performance.now();
      return this.#rfb.requestFrame();
    }
    // On a slow link, frames come less often and do not queue up.
    const waited = performance.now() - this.#askedAt;
    if (waited > TIMEOUT_MS) this.#fail("Silent");
    else if (waited > OVERDUE_MS) this.#say(NO_ANSWER);
  }

  async #connect() {
    // noVNC is loaded only now, because the rest of the portal must work on a gateway that has none.
    const module = await import("./thumbnail-rfb.js").catch(() => null);
    if (!this.#isWatched || this.#rfb) return;
    if (!module) return this.#fail("");
    const socket = openSocket(this.#session, "thumbnail");
    socket.addEventListener("message", ({ data }) => {
      this.#bytes += data.byteLength;
    });
    socket.addEventListener("close", ({ reason }) => {
      if (rfb === this.#rfb) this.#fail(rfb.isTooLarge ? "TooLarge" : reason);
    });
    const rfb = new module.ThumbnailRFB(socket, (screen) => rfb === this.#rfb && this.#show(screen));
    // noVNC asks for the first frame itself.
    [this.#rfb, this.#askedAt] = [rfb, performance.now()];
  }

  /** @param {HTMLCanvasElement | null} screen */
  #show(screen) {
    [this.#askedAt, this.#retryMs] = [null, MIN_RETRY_MS];
    if (!screen || !this.#isWatched) return;
    const canvas = this.#canvas;
    const scale = Math.min(this.node.clientWidth * devicePixelRatio, MAX_WIDTH) / Math.max(screen.width, screen.height);
    const [width, height] = [screen.width, screen.height].map((length) => Math.ceil(length * scale));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.imageSmoothingQuality = "medium";
    context.drawImage(screen, 0, 0, width, height);
    this.#caption.hidden = true;
  }

  /** @param {string} reason */
  #fail(reason) {
    this.#disconnect(FAILURES[reason] ?? "No picture. Trying again…");
    if (this.#isWatched) this.#after(this.#retryMs, () => this.#advance());
    this.#retryMs = Math.min(2 * this.#retryMs, MAX_RETRY_MS);
  }

  /** @param {string} caption */
  #disconnect(caption) {
    const rfb = this.#rfb;
    this.#rfb = null;
    clearTimeout(this.#timer);
    paused.delete(this);
    rfb?.release();
    if (rfb && rfb._rfbConnectionState !== "disconnected") rfb.disconnect();
    this.#say(caption);
  }

  /** Also removes the picture, which would otherwise pass for a live one. @param {string} caption */
  #say(caption) {
    Object.assign(this.#canvas, { width: 0, height: 0 });
    Object.assign(this.#caption, { textContent: caption, hidden: false });
  }
}
