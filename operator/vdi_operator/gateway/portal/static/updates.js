// Follows the gateway's websocket `updates`, and opens it again whenever it breaks or falls silent.
// It is a websocket because a browser allows only six other connections to a host, for all of its tabs together.

import { ApiError, api } from "./api.js";

const CONNECT_MS = 10_000;
const SILENCE_CHECK_MS = 2000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 8000;
// When a gateway stops, all of its pages come back, so they spread over a few seconds.
const RESTART_RETRY_MS = 4000;
const SIGN_IN_ENDINGS = ["SignedOut", "SignInExpired", "Locked"];

/**
 * All the fields of the gateway's `Update` so far. `sessions` has every session that `own` and `page` name.
 * @typedef {object} State
 * @property {number} [heartbeatSeconds]
 * @property {string[]} [own]
 * @property {{uids: string[], continue: string | null, previous?: string} | null} [page]
 * @property {string | null} [restoresVersion]
 * @property {Map<string, import("./models.js").Session>} sessions
 */

/** @typedef {Omit<State, "sessions"> & {sessions?: import("./models.js").Session[]}} Update */

/** @param {State} state @param {Update} update @returns {State} */
function merge(state, update) {
  const merged = { ...state, ...update };
  const known = new Map([
    ...state.sessions,
    ...(update.sessions ?? []).map((one) => /** @type {const} */ ([one.uid, one])),
  ]);
  const listed = new Set([...(merged.own ?? []), ...(merged.page?.uids ?? [])]);
  return { ...merged, sessions: new Map([...known].filter(([uid]) => listed.has(uid))) };
}

/** Whether `Updates` tries again. A 404 comes from an older replica during an upgrade. @param {ApiError} error */
export const mayPass = (error) => error.passing || error.status === 404 || error.status === 429;

export class Updates {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;
  /** When the socket counts as dead. It is on the wall clock, which, unlike a timer, goes on while a laptop sleeps. */
  #deadline = 0;
  #failures = 0;
  #attempt = 0;
  #stopped = new AbortController();

  /**
   * @param {Record<string, string>} query
   * @param {(state: State, isNews: boolean, isLive: boolean) => void} onUpdate `isNews` is false for a heartbeat.
   *   `isLive` is false for a state that a plain request got because the websocket does not get through.
   * @param {(error: ApiError) => void} onLost Called whenever changes may be missed. After a refusal that will not pass,
   *   such as a 401, nothing more follows.
   */
  constructor(query, onUpdate, onLost) {
    this.path = `/updates?${new URLSearchParams(query)}`;
    this.onUpdate = onUpdate;
    this.onLost = onLost;
    const { signal } = this.#stopped;
    const check = setInterval(() => this.#socket && Date.now() > this.#deadline && this.#lose(), SILENCE_CHECK_MS);
    signal.addEventListener("abort", () => clearInterval(check));
    addEventListener("offline", () => this.#lose(), { signal });
    addEventListener("online", () => this.retryNow(), { signal });
    document.addEventListener("visibilitychange", () => document.hidden || this.retryNow(), { signal });
    this.#connect();
  }

  /** Does nothing while the socket is alive. */
  retryNow() {
    if (!this.#stopped.signal.aborted && (!this.#socket || Date.now() > this.#deadline)) this.#connect();
  }

  stop() {
    this.#stopped.abort();
    this.#disconnect();
  }

  #disconnect() {
    this.#attempt++;
    clearTimeout(this.#retry);
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = null;
  }

  #connect() {
    this.#disconnect();
    /** @type {State | undefined} */
    let state;
    this.#deadline = Date.now() + CONNECT_MS;
    this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1${this.path}`);
    this.#socket.onmessage = ({ data }) => {
      state = merge(state ?? { sessions: new Map() }, JSON.parse(data));
      this.#failures = 0;
      this.#deadline = Date.now() + CONNECT_MS + 2000 * (state.heartbeatSeconds ?? 0);
      this.onUpdate(state, data !== "{}", true);
    };
    this.#socket.onclose = ({ reason }) => {
      if (!state || SIGN_IN_ENDINGS.includes(reason)) this.#askWhy(Boolean(state));
      else if (reason !== "GatewayStopping") this.#lose();
      else this.#lose(new ApiError(0, "The gateway is restarting."), RESTART_RETRY_MS * Math.random());
    };
  }

  /**
   * A browser hides why a websocket was refused, so the same address is read with a plain request.
   * @param {boolean} signInEnded
   */
  async #askWhy(signInEnded) {
    this.#disconnect();
    const attempt = this.#attempt;
    const answer = await api("GET", this.path).catch((/** @type {ApiError} */ error) => error);
    if (attempt !== this.#attempt) return;
    if (answer instanceof ApiError) {
      const isUnclear = signInEnded && mayPass(answer);
      return this.#lose(isUnclear ? new ApiError(401, "Your sign-in has ended.") : answer);
    }
    if (signInEnded) return this.#connect(); // Another tab has signed in again.
    this.onUpdate(merge({ sessions: new Map() }, answer), true, false);
    if (attempt === this.#attempt) this.#lose(new ApiError(0, "The gateway's websocket does not get through."));
  }

  #lose(error = new ApiError(0, "The gateway cannot be reached."), pause = this.#backOff()) {
    this.#disconnect();
    if (mayPass(error)) this.#retry = setTimeout(() => this.#connect(), pause);
    else this.stop();
    this.onLost(error);
  }

  #backOff() {
    return Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2);
  }
}
