// Receives and decodes the desktop's sound. It is a worker, so that drawing the screen cannot interrupt the sound.
//
// The page sends it an address and the port of sound-worklet.js. It answers "open", "closed", "forbidden",
// "playing" and "quiet".

import { SoundSocket } from "./sound-socket.js";

const HEADER_BYTES = 4;
const LATE_MS = 400;
const LATE_FOR_MS = 1000;
const QUIET_MS = 5000;
const MOST_CLOCK_DRIFT = 0.001;
const MOST_UNDECODED = 20;

/** Tells how much longer a packet took than the quickest one did. That needs no agreement between the clocks. */
class Lateness {
  #quickest = Infinity;
  #at = 0;

  /** @param {number} sentAt @param {number} now */
  of(sentAt, now) {
    this.#quickest = Math.min(this.#quickest + (now - this.#at) * MOST_CLOCK_DRIFT, now - sentAt);
    this.#at = now;
    return now - sentAt - this.#quickest;
  }
}

/** @param {MessagePort} worklet */
function newDecoder(worklet) {
  const decoder = new AudioDecoder({
    output(sound) {
      const channels = [0, 1].map((planeIndex) => {
        const samples = new Float32Array(sound.numberOfFrames);
        sound.copyTo(samples, { planeIndex, format: "f32-planar" });
        return samples;
      });
      sound.close();
      worklet.postMessage(channels);
    },
    error() {}, // The decoder is then closed, and the next packet gets a new one.
  });
  decoder.configure({ codec: "opus", sampleRate: 48000, numberOfChannels: 2 });
  return decoder;
}

self.onmessage = ({ data: url, ports: [worklet] }) => {
  let decoder = newDecoder(worklet);
  let lateness = new Lateness();
  let lateSince = Infinity;
  let timestamp = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let quietTimer;

  /** @param {Uint8Array} data */
  function play(data) {
    if (decoder.state === "closed") decoder = newDecoder(worklet);
    if (decoder.decodeQueueSize > MOST_UNDECODED) return;
    decoder.decode(new EncodedAudioChunk({ type: "key", timestamp, data }));
    timestamp += 20_000;
    if (!quietTimer) postMessage("playing");
    clearTimeout(quietTimer);
    quietTimer = setTimeout(() => {
      quietTimer = undefined;
      postMessage("quiet");
    }, QUIET_MS);
  }

  const socket = new SoundSocket(url, {
    onOpen() {
      [lateness, lateSince] = [new Lateness(), Infinity];
      postMessage("open");
    },
    onClose: (state) => postMessage(state),
    onMessage(message) {
      if (message.byteLength <= HEADER_BYTES) return;
      const now = performance.now();
      const isLate = lateness.of(new DataView(message).getUint32(0), now) > LATE_MS;
      lateSince = isLate ? Math.min(lateSince, now) : Infinity;
      if (!isLate) play(new Uint8Array(message, HEADER_BYTES));
      // A link that does not catch up has its backlog in buffers that only a new connection is rid of.
      else if (now - lateSince > LATE_FOR_MS) socket.replace();
    },
  });
};
