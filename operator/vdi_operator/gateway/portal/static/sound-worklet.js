// The processors that run on the browser's audio thread. Each one's port leads straight to a worker.

import { JitterBuffer } from "./jitter-buffer.js";

// TypeScript's libraries do not describe a worklet's globals.
const { AudioWorkletProcessor, registerProcessor, sampleRate } = /** @type {any} */ (globalThis);

class Speakers extends AudioWorkletProcessor {
  #buffer = new JitterBuffer();

  constructor() {
    super();
    this.port.onmessage = (/** @type {MessageEvent} */ { data }) => this.#buffer.push(data);
  }

  /** @param {Float32Array[][]} _inputs @param {Float32Array[][]} outputs */
  process(_inputs, [output]) {
    this.#buffer.pull(output);
    return true;
  }
}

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

registerProcessor("speakers", Speakers);
registerProcessor("microphone", Microphone);
