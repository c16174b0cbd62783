// What the gateway pushes about a running desktop: a coming stop, who is connected, and the announcement.

import { pathOf } from "./api.js";

const RETRY_MS = 3000;
const FIRST_MESSAGE_MS = 2000;

/**
 * @typedef {{id: string, user: string, role: string, access: string | null, you: boolean}} Connected
 * @typedef {{comingStop: object | null, connected: Connected[] | null, announcement: string | null}} Live
 */

/**
 * @param {{namespace: string, name: string}} session
 * @param {string} route
 */
export const socketUrl = (session, route) =>
  `${location.origin.replace("http", "ws")}/api/v1${pathOf(session)}/${route}`;

/** @type {(...address: Parameters<typeof socketUrl>) => WebSocket} */
export const openSocket = (session, route) => new WebSocket(socketUrl(session, route));

/**
 * @param {{namespace: string, name: string}} session
 * @param {(live: Live) => void} onChange
 * @param {(reason?: string) => void} onOutOfTouch Called when changes may be missed, with the gateway's reason if any.
 * @returns {() => void} Stops watching.
 */
export function watchLive(session, onChange, onOutOfTouch) {
  /** @type {WebSocket} */
  let socket;
  /** @type {ReturnType<typeof setTimeout>} */
  let timer;

  function connect() {
    socket = openSocket(session, "live");
    timer = setTimeout(onOutOfTouch, FIRST_MESSAGE_MS);
    socket.onmessage = ({ data }) => {
      clearTimeout(timer);
      onChange(JSON.parse(data));
    };
    socket.onclose = ({ reason }) => {
      clearTimeout(timer);
      timer = setTimeout(connect, RETRY_MS);
      onOutOfTouch(reason);
    };
  }

  connect();
  return () => {
    clearTimeout(timer);
    Object.assign(socket, { onmessage: null, onclose: null }).close();
  };
}
