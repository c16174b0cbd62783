// Evens out the arrival of stereo sound at 48 kHz, with as little delay as the link allows.
//
// It starts to play once it holds its target. Running dry in the middle of a sound raises the target, which then sinks
// slowly. Once a second it looks at the least that it held. More than the target is needless delay, from a burst or a
// sender whose clock is fast, and is skipped. Next to nothing means a slow clock, and a little is played twice.

const MS = 48;
const SIZE = 1000 * MS;
const LEAST_TARGET = 60 * MS;
const MOST_TARGET = 240 * MS;
const MOST_EXCESS = 200 * MS;
const PACKET = 20 * MS;
const NEARLY_DRY = 8 * MS;
const AUDIBLE = 0.001;

export class JitterBuffer {
  #rings = [new Float32Array(SIZE), new Float32Array(SIZE)];
  #written = 0;
  #read = 0;
  #target = LEAST_TARGET;
  #playing = false;
  #endsInSound = false;
  #leastHeld = Infinity;
  #sinceReview = 0;

  /** The samples of each channel that wait to be played. */
  get held() {
    return this.#written - this.#read;
  }

  /** @param {Float32Array[]} channels */
  push(channels) {
    channels.forEach((samples, channel) => {
      for (let i = 0; i < samples.length; i++) this.#rings[channel][(this.#written + i) % SIZE] = samples[i];
    });
    this.#written += channels[0].length;
    this.#endsInSound = channels.some((samples) => samples.some((sample) => Math.abs(sample) > AUDIBLE));
    if (this.held > this.#target + MOST_EXCESS) this.#read = this.#written - this.#target;
  }

  /** Fills the channels, or leaves them as they are if there is nothing to play. @param {Float32Array[]} channels */
  pull(channels) {
    const { length } = channels[0];
    // The agent ends each sound with silence, so a buffer that runs dry on sound was too short.
    if (this.#playing && this.held < length && this.#endsInSound) {
      this.#target = Math.min(this.#target + 2 * PACKET, MOST_TARGET);
    }
    this.#playing = this.held >= (this.#playing ? length : this.#target);
    if (!this.#playing) {
      this.#leastHeld = Infinity;
      this.#sinceReview = 0;
      return;
    }
    const jump = this.#review(length);
    channels.forEach((samples, channel) => {
      const ring = this.#rings[channel];
      for (let i = 0; i < length; i++) {
        // Fading from the old position to the new one avoids a click.
        const from = ring[(this.#read + i) % SIZE];
        samples[i] = from + ((ring[(this.#read + jump + i) % SIZE] - from) * i) / length;
      }
    });
    this.#read += jump + length;
  }

  /** Returns the number of samples to skip, or to repeat if it is negative. @param {number} length */
  #review(length) {
    this.#leastHeld = Math.min(this.#leastHeld, this.held);
    this.#sinceReview += length;
    if (this.#sinceReview < 1000 * MS) return 0;
    const least = this.#leastHeld;
    this.#leastHeld = Infinity;
    this.#sinceReview = 0;
    this.#target = Math.max(this.#target - MS, LEAST_TARGET);
    if (least > this.#target + PACKET) return least - this.#target + PACKET;
    return least < NEARLY_DRY ? -PACKET : 0;
  }
}
