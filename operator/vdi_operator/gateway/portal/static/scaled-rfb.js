// noVNC, with more than one desktop pixel for each CSS pixel. It has no option for that, so this overrides some of
// its private methods.

import RFB from "/novnc/core/rfb.js";

export class ScaledRFB extends RFB {
  /**
   * The desktop's size in its own pixels, and how many of those make a CSS pixel. Null leaves both to noVNC.
   * @type {{w: number, h: number, ratio: number} | null}
   */
  dense = null;

  /** Whether the desktop may be scaled for a dense screen, this one or another. */
  scalesCursor = false;

  /** noVNC asks the desktop for this size. */
  _screenSize() {
    return this.dense ?? super._screenSize();
  }

  _updateScale() {
    const { _display: display, _screen: screen } = /** @type {any} */ (this);
    const { dense } = this;
    const { w, h } = super._screenSize();
    const isOurs = dense && display.width === dense.w && display.height === dense.h;
    // To stretch the picture by the last fraction of a pixel would blur all of it.
    const isExact = isOurs && dense.w === Math.floor(w * dense.ratio) && dense.h === Math.floor(h * dense.ratio);
    if (isExact) display.scale = 1 / dense.ratio;
    else display.autoscale(w, h);
    screen.style.overflow = "hidden";
    if (this.scalesCursor) this._refreshCursor();
  }

  /** noVNC draws the cursor with one CSS pixel for each of the desktop's. */
  _refreshCursor() {
    super._refreshCursor();
    const { _cursor: cursor, _canvas: canvas, _display: display } = /** @type {any} */ (this);
    const image = cursor._canvas;
    if (!this.scalesCursor || !image.width) return;
    const ratio = Math.min(Math.max(1 / display.scale, 1), 3);
    const [x, y] = [cursor._hotSpot.x, cursor._hotSpot.y];
    // On a touch screen, `image` is itself in the page and follows the pointer.
    Object.assign(image.style, { scale: 1 / ratio, transformOrigin: `${x}px ${y}px` });
    if (image.isConnected || ratio === 1) return;
    const hotSpot = `${Math.floor(x / ratio)} ${Math.floor(y / ratio)}`;
    canvas.style.cursor = `image-set(url("${image.toDataURL()}") ${ratio}x) ${hotSpot}, default`;
  }
}
