// Adds to a connection what the desktop agent offers and this person may use.

import { api, pathOf } from "./api.js";
import { attachDensity } from "./density.js";
import { attachFilePanel } from "./file-panel.js";
import { attachMicrophone } from "./microphone.js";
import { attachSound } from "./sound.js";

const FIRST_RETRY_MS = 1000;
// An image may have no agent at all, so the question becomes rare.
const LONGEST_RETRY_MS = 300_000;

/**
 * @typedef {object} Desktop One connection to a desktop.
 * @property {any} rfb
 * @property {import("./models.js").Session & {startTime: string}} session
 * @property {Set<string>} features
 * @property {boolean} agentUnreachable The features are empty for want of an answer, and not by any rule.
 * @property {AbortSignal} ended Aborts when the connection ends, with the gateway's reason if it gave one.
 */

/** @param {Omit<Desktop, "features" | "agentUnreachable">} connection */
export async function attachFeatures(connection) {
  const { session, ended } = connection;
  let isAttached = false;
  for (let pause = FIRST_RETRY_MS; !ended.aborted; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
    const answer = await api("GET", `${pathOf(session)}/features`).catch(() => null);
    if (ended.aborted) return;
    const isFinal = answer && !answer.agentUnreachable;
    // Until the agent is back, the viewer works as it does without one.
    if (isFinal || (answer && !isAttached)) {
      const desktop = { ...connection, features: new Set(answer.features), agentUnreachable: !isFinal };
      for (const attach of [attachDensity, attachFilePanel, attachSound, attachMicrophone]) attach(desktop);
      isAttached = true;
    }
    if (isFinal) return;
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
