// Plays on the browser's audio thread. Its port leads straight to sound-worker.js.

import { JitterBuffer } from "./jitter-buffer.js";

// TypeScript's libraries do not describe a worklet's globals.
const { AudioWorkletProcessor, registerProcessor } = /** @type {any} */ (globalThis);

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

registerProcessor("speakers", Speakers);
