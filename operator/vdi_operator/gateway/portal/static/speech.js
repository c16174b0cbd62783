// Tells speech from a room's noise. Speech is loud and has pauses, while a fan is steady and a door is brief.

const FRAMES = 100; // Two seconds.
const FEWEST_LOUD_FRAMES = 15;
const QUIETEST_SPEECH = 0.005; // -46 dBFS
const ABOVE_NOISE = 4; // 12 dB

export class SpeechDetector {
  /** @type {number[]} */
  #levels = [];

  /** Takes 20 ms of sound. Returns true at the end of each two seconds that had speech. @param {Float32Array} samples */
  hears(samples) {
    this.#levels.push(Math.sqrt(samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length));
    if (this.#levels.length < FRAMES) return false;
    const levels = this.#levels.splice(0).sort((a, b) => a - b);
    // The very quietest frames may be dropouts.
    const threshold = Math.max(QUIETEST_SPEECH, ABOVE_NOISE * levels[FRAMES / 10]);
    return levels[FRAMES - FEWEST_LOUD_FRAMES] > threshold;
  }
}
