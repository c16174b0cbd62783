// Encodes and sends the microphone's sound. It is a worker, so that drawing the screen cannot interrupt a word.
//
// The page sends it an address, the encoder's settings and the port of sound-worklet.js. It answers "open", "closed"
// and "forbidden".

import { SoundSocket } from "./sound-socket.js";

const POLICY_VIOLATION = 1008;
const LATE_MS = 200;
const MOST_UNENCODED = 10;
const MOST_UNSENT_BYTES = 1024; // About a quarter of a second.

self.onmessage = ({ data: { url, encoding }, ports: [worklet] }) => {
  const socket = new SoundSocket(url, {
    onOpen: () => postMessage("open"),
    onClose: (code) => postMessage(code === POLICY_VIOLATION ? "forbidden" : "closed"),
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

  let timestamp = 0;
  worklet.onmessage = ({ data: { samples, capturedAt } }) => {
    if (Date.now() - capturedAt > LATE_MS || encoder.encodeQueueSize > MOST_UNENCODED) return;
    // A device that is muted by its own switch gives zeros, which must not keep the desktop running.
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
