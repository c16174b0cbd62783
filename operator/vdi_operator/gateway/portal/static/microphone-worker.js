// Encodes and sends the microphone's sound. It is a worker, so that drawing the screen cannot interrupt a word.
//
// The page sends it an address, the encoder's settings and the port of microphone-worklet.js. It answers "open",
// "closed" and "forbidden".

import { SoundSocket } from "./sound-socket.js";
import { SpeechDetector } from "./speech.js";

const LATE_MS = 200;
const MOST_UNENCODED = 10;
const MOST_UNSENT_BYTES = 1024; // About a quarter of a second.

self.onmessage = ({ data: { url, encoding }, ports: [worklet] }) => {
  const socket = new SoundSocket(url, {
    onOpen: () => postMessage("open"),
    onClose: (state) => postMessage(state),
  });
  const encoder = new AudioEncoder({
    output(chunk) {
      if (socket.current.readyState !== WebSocket.OPEN || socket.current.bufferedAmount > MOST_UNSENT_BYTES) return;
      const packet = new Uint8Array(chunk.byteLength);
      chunk.copyTo(packet);
      socket.current.send(packet);
    },
    error: reportError,
  });
  encoder.configure(encoding);

  const speech = new SpeechDetector();
  let timestamp = 0;
  worklet.onmessage = ({ data: { samples, capturedAt } }) => {
    // The gateway does not decode sound, so an empty message tells it that the desktop is in use.
    if (speech.hears(samples) && socket.current.readyState === WebSocket.OPEN) socket.current.send(new Uint8Array());
    if (Date.now() - capturedAt > LATE_MS || encoder.encodeQueueSize > MOST_UNENCODED) return;
    // A device that is muted by its own switch gives zeros, which need not be sent.
    if (!samples.some(Boolean)) return;
    const { sampleRate, numberOfChannels } = encoding;
    const numberOfFrames = samples.length;
    const sound = new AudioData({
      format: "f32",
      sampleRate,
      numberOfChannels,
      numberOfFrames,
      timestamp,
      data: samples,
    });
    timestamp += sound.duration;
    encoder.encode(sound);
    sound.close();
  };
};
