// Signs out, and tells the browser's other tabs, so that none of them still shows the last person's desktops.

import { ApiError, api } from "./api.js";
import { forgetGuestRoles } from "./guest-role.js";

const channel = new BroadcastChannel("vdi-account");

/** Calls `listener` when another tab signs out. @param {() => void} listener */
export function onSignOutElsewhere(listener) {
  channel.addEventListener("message", ({ data }) => {
    if (data !== "signed-out") return;
    forgetGuestRoles();
    listener();
  });
}

/**
 * Signs out of the gateway, but not of the provider. If the cookie is gone but other replicas may not know, it returns
 * the gateway's words for that. It throws if the person is still signed in.
 * @returns {Promise<string | null>}
 */
export async function signOutOfGateway() {
  let problem = null;
  try {
    await api("POST", "/sign-out");
  } catch (error) {
    // A 401 means that the sign-in had ended already. The provider's may not have.
    if (!(error instanceof ApiError && [401, 503].includes(error.status))) throw error;
    if (error.status === 503) problem = error.message;
  }
  forgetGuestRoles();
  channel.postMessage("signed-out");
  return problem;
}

/** Like `signOutOfGateway`, and then leaves for the provider's logout unless there is a problem to show. */
export async function signOut() {
  const problem = await signOutOfGateway();
  if (!problem) location.replace("/auth/logout");
  return problem;
}
