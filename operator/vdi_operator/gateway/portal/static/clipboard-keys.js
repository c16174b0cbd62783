// Recognises the shortcuts for copy and paste on their way to the desktop, which still gets them.

/**
 * @param {KeyboardEvent} event
 * @returns {"copy" | "paste" | null}
 */
function shortcutOf({ key, code, ctrlKey, metaKey, shiftKey, altKey }) {
  if (altKey) return null;
  if (key === "Insert") return shiftKey ? "paste" : ctrlKey ? "copy" : null;
  if (key === "Delete") return shiftKey && !ctrlKey ? "copy" : null;
  if (!ctrlKey && !metaKey) return null;
  // On a layout without Latin letters, programs go by the key's place.
  const letter = /^[ -~]$/.test(key) ? key.toUpperCase() : code.replace("Key", "");
  if (letter === "V") return "paste";
  return letter === "C" || letter === "X" ? "copy" : null;
}

/** @param {{copy: () => void, paste: () => void}} listeners */
export function onClipboardKeys(listeners) {
  // noVNC stops the events that it handles, so this listens on their way down.
  addEventListener(
    "keydown",
    (event) => {
      const shortcut = shortcutOf(event);
      if (shortcut && event.target instanceof Element && event.target.closest("#screen")) listeners[shortcut]();
    },
    true,
  );
}
