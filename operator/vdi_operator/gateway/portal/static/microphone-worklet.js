// Runs on the browser's audio thread. Its port leads straight to microphone-worker.js.

// TypeScript's libraries do not describe a worklet's globals.
const { AudioWorkletProcessor, registerProcessor, sampleRate } = /** @type {any} */ (globalThis);

/** Collects 20 ms of samples for each message. */
class Microphone extends AudioWorkletProcessor {
  #samples = new Float32Array(Math.round(sampleRate / 50));
  #count = 0;

  /** @param {Float32Array[][]} inputs */
  process([[input]]) {
    for (const sample of input ?? []) {
      this.#samples[this.#count++] = sample;
      if (this.#count < this.#samples.length) continue;
      this.port.postMessage({ samples: this.#samples, capturedAt: Date.now() });
      this.#count = 0;
    }
    return true;
  }
}

registerProcessor("microphone", Microphone);
