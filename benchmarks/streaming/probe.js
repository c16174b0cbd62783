// Runs in the viewer's page, ours or Selkies', and notes which of the player's frames reach it.

// These match player.py.
const BITS = 12;
const SQUARE = 16;

/** @type {Record<number, number>} When each frame was first shown, in seconds since the epoch. */
const shown = {};
/** @type {Record<number, OffscreenCanvas>} */
const copies = {};
const strip = context(BITS * SQUARE, 2);

/** @param {number} width @param {number} height */
function context(width, height) {
  const made = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!made) throw new Error("This browser has no 2D canvas.");
  return made;
}

/** The element that shows the desktop, and the size of its picture. */
function findScreen() {
  for (const element of document.querySelectorAll("video")) {
    if (element.checkVisibility() && element.videoWidth) {
      return { element, width: element.videoWidth, height: element.videoHeight };
    }
  }
  for (const element of document.querySelectorAll("canvas")) {
    if (element.checkVisibility() && element.width > 600) {
      return { element, width: element.width, height: element.height };
    }
  }
  return null;
}

/** The frame's number, or 0 if the two rows of squares disagree. @param {CanvasImageSource} element */
function readNumber(element) {
  const width = BITS * SQUARE;
  strip.drawImage(element, 0, SQUARE - 4, width, 8, 0, 0, width, 2);
  const { data } = strip.getImageData(0, 0, width, 2);
  let number = 0;
  for (let bit = 0; bit < BITS; bit++) {
    const green = (bit + 0.5) * SQUARE * 4 + 1;
    const contrast = data[green] - data[green + width * 4];
    if (Math.abs(contrast) < 128) return 0;
    if (contrast > 0) number |= 1 << bit;
  }
  return number;
}

/** Whether the page shows a desktop. A width of 0 accepts any size. @param {number} width @param {number} height */
function showsDesktop(width, height) {
  const found = findScreen();
  if (!found || (width && (found.width !== width || found.height !== height))) return false;
  strip.clearRect(0, 0, BITS * SQUARE, 2);
  strip.drawImage(found.element, 0, found.height / 2, found.width, 2, 0, 0, BITS * SQUARE, 2);
  return strip.getImageData(0, 0, BITS * SQUARE, 1).data.some((value, index) => index % 4 < 3 && value > 0);
}

/** Keep what the screen shows now. @param {number} key */
function copy(key) {
  const found = findScreen();
  if (!found) throw new Error("The page no longer shows the desktop.");
  const target = context(found.width, found.height);
  target.drawImage(found.element, 0, 0);
  target.getImageData(0, 0, 1, 1); // Drawing is put off until something reads the canvas.
  copies[key] = target.canvas;
}

/** Note each frame from now on, and copy the first that is shown from each of `wanted` on. @param {number[]} wanted */
function watch(wanted) {
  const found = findScreen();
  const number = found ? readNumber(found.element) : 0;
  if (number && !shown[number]) {
    shown[number] = Date.now() / 1000;
    if (number >= wanted[0]) copy(number);
    while (number >= wanted[0]) wanted.shift();
  }
  requestAnimationFrame(() => watch(wanted));
}

/** A copy, as a data URL. @param {number} key */
async function png(key) {
  const reader = new FileReader();
  reader.readAsDataURL(await copies[key].convertToBlob());
  await new Promise((resolve) => reader.addEventListener("load", resolve));
  return reader.result;
}

Object.assign(globalThis, { probe: { shown, copies, showsDesktop, copy, watch, png } });
