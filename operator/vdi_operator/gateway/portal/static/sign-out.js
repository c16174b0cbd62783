// Signs out, and tells the browser's other tabs, so that none of them still shows the last person's desktops.

import { ApiError, api } from "./api.js";

const channel = new BroadcastChannel("vdi-account");

/** Calls `listener` when another tab signs out. @param {() => void} listener */
export function onSignOutElsewhere(listener) {
  channel.addEventListener("message", ({ data }) => data === "signed-out" && listener());
}

/**
 * Leaves for the provider's logout. If the cookie is gone but other replicas may not know, it stays and returns the
 * gateway's words for that. It throws if the person is still signed in.
 * @returns {Promise<string | null>}
 */
export async function signOut() {
  let problem = null;
  try {
    await api("POST", "/sign-out");
  } catch (error) {
    // A 401 means that the sign-in had ended already. The provider's may not have.
    if (!(error instanceof ApiError && [401, 503].includes(error.status))) throw error;
    if (error.status === 503) problem = error.message;
  }
  channel.postMessage("signed-out");
  if (!problem) location.replace("/auth/logout");
  return problem;
}
