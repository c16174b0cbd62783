// The websocket of a sound worker. It connects again by itself, as the agent or PulseAudio may have restarted,
// but not once the gateway has taken the access away.

const POLICY_VIOLATION = 1008;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
const STEADY_MS = 5000;

export class SoundSocket {
  #failures = 0;
  #url;
  #listeners;

  /**
   * @param {string} url
   * @param {object} listeners
   * @param {() => void} listeners.onOpen
   * @param {(state: "closed" | "forbidden") => void} listeners.onClose
   * @param {(data: ArrayBuffer) => void} [listeners.onMessage]
   */
  constructor(url, listeners) {
    this.#url = url;
    this.#listeners = listeners;
    this.current = this.#connect();
  }

  /** Abandons the connection, and with it all that is queued on the way. */
  replace() {
    Object.assign(this.current, { onopen: null, onmessage: null, onclose: null }).close();
    this.current = this.#connect();
  }

  #connect() {
    const socket = new WebSocket(this.#url);
    let openedAt = Infinity;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      openedAt = performance.now();
      this.#listeners.onOpen();
    };
    socket.onmessage = ({ data }) => this.#listeners.onMessage?.(data);
    socket.onclose = ({ code }) => {
      if (code === POLICY_VIOLATION) return this.#listeners.onClose("forbidden");
      if (performance.now() - openedAt > STEADY_MS) this.#failures = 0;
      setTimeout(() => this.replace(), Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS));
      this.#listeners.onClose("closed");
    };
    return socket;
  }
}
