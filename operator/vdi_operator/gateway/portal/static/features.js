// Adds to a connection what the desktop agent offers and this person may use.

import { api, pathOf } from "./api.js";
import { attachDensity } from "./density.js";
import { attachFilePanel } from "./file-panel.js";
import { attachMicrophone } from "./microphone.js";
import { attachSound } from "./sound.js";
import { attachVideo } from "./video.js";

const RETRY_MS = 3000;

/**
 * @typedef {object} Desktop One connection to a desktop.
 * @property {any} rfb
 * @property {{namespace: string, name: string, uid: string, role: string, title: string}} session
 * @property {Set<string>} features
 * @property {AbortSignal} ended Aborts when the connection ends.
 */

/** @param {Omit<Desktop, "features">} connection */
export async function attachFeatures(connection) {
  const { session, ended } = connection;
  const answer = await api("GET", `${pathOf(session)}/features`).catch(() => null);
  if (ended.aborted) return;
  if (!answer) return void setTimeout(() => ended.aborted || attachFeatures(connection), RETRY_MS);
  const desktop = { ...connection, features: new Set(answer.features) };
  for (const attach of [attachDensity, attachFilePanel, attachSound, attachMicrophone, attachVideo]) attach(desktop);
}
