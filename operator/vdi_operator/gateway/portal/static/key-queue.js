// Sends keys to the desktop in order, and no faster than its programs can tell them apart.
//
// An X11 key event carries a keycode, which the program looks up in the keymap when it gets to the event. The VNC
// server gives each character that the keymap lacks a spare keycode, and reuses the oldest when they run out. A
// program that is still behind then reads the new character in place of the old one. Nothing tells a VNC client how
// far a program has read, so the queue limits how many different characters it sends in a given time.

// TigerVNC has 19 spare keycodes with the stock keymap, which leaves a program one period to catch up.
// The shipped image has 95, which leaves it five.
const CHARACTERS_PER_PERIOD = 16;
const PERIOD_MS = 500;

/** @param {number} keysym */
export function needsSpareKeycode(keysym) {
  const isAscii = keysym < 0x80;
  const isFunctionKey = keysym >= 0xff00 && keysym <= 0xffff;
  return !isAscii && !isFunctionKey;
}

export class KeyQueue {
  /** @type {{keysym: number, send: () => void}[]} */
  #waiting = [];
  /** @type {Map<number, ReturnType<typeof setTimeout>>} One for each keysym that holds a spare keycode. */
  #timers = new Map();

  /**
   * Calls `send` at once, unless earlier keys are waiting or this one must.
   * @param {number} keysym
   * @param {() => void} send
   */
  add(keysym, send) {
    this.#waiting.push({ keysym, send });
    this.#drain();
  }

  /** Drops the keys that are waiting, and returns whether there were any. */
  clear() {
    return this.#waiting.splice(0).length > 0;
  }

  #drain() {
    for (let next = this.#waiting[0]; next && this.#reserve(next.keysym); next = this.#waiting[0]) {
      this.#waiting.shift();
      next.send();
    }
  }

  /**
   * Holds a keycode for this keysym for one period. Returns false if all are held for others.
   * @param {number} keysym
   */
  #reserve(keysym) {
    if (!needsSpareKeycode(keysym)) return true;
    if (!this.#timers.has(keysym) && this.#timers.size >= CHARACTERS_PER_PERIOD) return false;
    clearTimeout(this.#timers.get(keysym));
    const release = () => {
      this.#timers.delete(keysym);
      this.#drain();
    };
    this.#timers.set(keysym, setTimeout(release, PERIOD_MS));
    return true;
  }
}
