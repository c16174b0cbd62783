// Remembers, across a reload, which desktops this tab has shown to a guest.
// The gateway answers for a removed share as it does for a desktop that never existed.

const PREFIX = "guest ";

/**
 * @param {string} path The session's path in the API.
 * @param {string} role
 */
export function rememberRole(path, role) {
  if (role === "Guest") sessionStorage.setItem(PREFIX + path, "true");
  else sessionStorage.removeItem(PREFIX + path);
}

/** @param {string} path */
export const wasGuest = (path) => sessionStorage.getItem(PREFIX + path) !== null;

export function forgetGuestRoles() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
