// noVNC as a source of small, occasional pictures. It would ask for the next frame as soon as it has one, and has no
// option against that, so this overrides some of its private methods.

import RFB from "/novnc/core/rfb.js";

const [RAW, COPY_RECT, TIGHT, ZRLE, DESKTOP_SIZE, LAST_RECT] = [0, 1, 7, 16, -223, -224];
const [JPEG_QUALITY_0, COMPRESSION_2] = [-32, -254];
// Without H.264 the agent starts no encoder, and without continuous updates a desktop sends only what is asked for.
const ENCODINGS = [COPY_RECT, TIGHT, ZRLE, RAW, JPEG_QUALITY_0, COMPRESSION_2, DESKTOP_SIZE, LAST_RECT];
/** An 8K screen. Whoever controls a desktop chooses its size, and must not use up the watcher's memory with it. */
const MAX_PIXELS = 7680 * 4320;

export class ThumbnailRFB extends RFB {
  /** noVNC asks for no frame by itself while it believes that the server sends them unasked. */
  _enabledContinuousUpdates = true;
  isTooLarge = false;
  #isReleased = false;

  /**
   * @param {WebSocket} socket
   * @param {(screen: HTMLCanvasElement | null) => void} onFrame Gets the screen at its full size, unless it is released.
   */
  constructor(socket, onFrame) {
    // noVNC's own canvas stays empty and out of the page, where no key or pointer can reach it.
    super(document.createElement("div"), socket);
    this.viewOnly = true;
    const { _display: display } = /** @type {any} */ (this);
    display.viewportChangeSize = () => {};
    display.viewportChangePos = () => {};
    const flip = display.flip.bind(display);
    display.flip = (/** @type {boolean} */ fromQueue) => {
      if (display.pending() && !fromQueue) flip();
      else onFrame(display.width && display.height ? display._backbuffer : null);
    };
  }

  /** Asks for what has changed since the last frame. */
  requestFrame() {
    const { _sock: socket, _display: display, _fbWidth: width, _fbHeight: height } = /** @type {any} */ (this);
    if (this.#isReleased) display.resize(width, height);
    // The request for one pixel gets an answer even from a still screen. It also keeps TigerVNC from taking a quiet
    // moment to send everything again at its best quality. Both go in one message, so that one frame answers them.
    socket.flush = () => {};
    RFB.messages.fbUpdateRequest(socket, !this.#isReleased, 0, 0, width, height);
    delete socket.flush;
    RFB.messages.fbUpdateRequest(socket, false, 0, 0, 1, 1);
    this.#isReleased = false;
  }

  /** Frees the full-size copy of the screen. The next frame is then a whole one. */
  release() {
    if (!this.#isReleased) /** @type {any} */ (this)._display.resize(0, 0);
    this.#isReleased = true;
  }

  _sendEncodings() {
    RFB.messages.clientEncodings(/** @type {any} */ (this)._sock, ENCODINGS);
  }

  _updateContinuousUpdates() {}

  /** @param {number} width @param {number} height */
  _resize(width, height) {
    this.isTooLarge = width * height > MAX_PIXELS;
    if (this.isTooLarge) /** @type {any} */ (this)._sock.close();
    else super._resize(width, height);
  }
}
