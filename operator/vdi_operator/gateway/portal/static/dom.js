// Builds the page. Strings become text nodes, so nothing that a user wrote is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const ICONS = {
  desktop: "M5 4h14a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2M8 20h8M12 16v4",
  web: "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2M3 9h18M10 12l-2 2.5 2 2.5M14 12l2 2.5-2 2.5",
  folder: "M3 7a2 2 0 0 1 2-2h4l2 3h8a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  back: "M19 12H5M11 6l-6 6 6 6",
  clipboard: "M9 3h6v4H9zM9 5H7a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V7a2 2 0 0 0-2-2h-2",
  keyboard: "M4 6h16a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H4a2 2 0 0 1-2-2V8a2 2 0 0 1 2-2M6 10h.1M10 10h.1M14 10h.1M18 10h.1M8 14h8",
  expand: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  down: "M6 9l6 6 6-6",
  file: "M7 3h7l5 5v11a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2M14 3v5h5",
  upload: "M12 16V4M7 9l5-5 5 5M5 20h14",
  download: "M12 4v12M7 11l5 5 5-5M5 20h14",
  sound: "M4 9v6h4l5 4V5L8 9zM16 9a4 4 0 0 1 0 6M18.5 6a8 8 0 0 1 0 12",
  muted: "M4 9v6h4l5 4V5L8 9zM17 9l5 6M22 9l-5 6",
  microphone: "M12 3a3 3 0 0 1 3 3v5a3 3 0 0 1-6 0V6a3 3 0 0 1 3-3M6 11a6 6 0 0 0 12 0M12 17v4",
  sharp: "M12 3l2.5 6.5L21 12l-6.5 2.5L12 21l-2.5-6.5L3 12l6.5-2.5z",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.ariaHidden = "true";
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const button = (label, onclick, className = "quiet") =>
  element("button", { type: "button", className, onclick }, label);

/** A screen reader would announce the same text again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap(), successors = new WeakMap();

/** Focuses a control or, if its item has been redrawn, the one that took its place. */
export function refocus(control) {
  while (control && !control.isConnected) control = successors.get(control);
  const isLandmark = control?.matches("li, h2");
  if (isLandmark) control.tabIndex = -1;
  control?.focus({ preventScroll: isLandmark });
}

/**
 * What takes the focus from a removed item: the one now in its place, or else a heading. It is never a button,
 * because a key that was meant for the removed item would then act on another.
 */
function heirOf(list, index) {
  const headings = [list.closest("section, dialog")?.querySelector("h2"), ...document.querySelectorAll("main h2")];
  return list.children[index] ?? list.lastElementChild ?? headings.find((heading) => heading?.offsetParent);
}

/** Redraws only the items that changed, and keeps the keyboard's focus. */
export function drawList(list, items, keyOf, draw) {
  const before = new Map([...list.children].map((node) => [drawn.get(node).key, node]));
  const focused = document.activeElement;
  const nodes = items.map((item) => {
    const key = keyOf(item), state = JSON.stringify(item), old = before.get(key);
    if (old && drawn.get(old).state === state) return old;
    const node = draw(item);
    drawn.set(node, { key, state });
    if (old) successors.set(old, node);
    for (const control of old?.querySelectorAll("a, button, summary") ?? []) {
      const controls = [...node.querySelectorAll("a, button, summary")];
      successors.set(control, controls.find((other) => other.textContent === control.textContent) ?? controls[0] ?? node);
    }
    return node;
  });
  const kept = new Set(nodes);
  for (const old of before.values()) if (!kept.has(old)) old.remove();
  nodes.forEach((node, index) => {
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
  });
  [...before.values()].forEach((old, index) => {
    if (kept.has(old) || successors.has(old)) return;
    const heir = heirOf(list, index);
    for (const gone of [old, ...old.querySelectorAll("a, button, summary")]) successors.set(gone, heir);
  });
  if (!focused.isConnected) refocus(focused);
}

/**
 * Shows a banner, in place of an earlier one on the same topic. It goes first, so that older ones cannot push it out
 * of view. `action` is an optional `{label, run}`.
 */
export function notify(topic, text, action) {
  if (byId(`notice-${topic}`)?.firstChild.textContent === text) return;
  dismiss(topic);
  byId("notices").prepend(
    element("div", { id: `notice-${topic}`, className: "notice" },
      element("p", {}, text),
      action && button(action.label, action.run, "primary"),
      button("Dismiss", () => dismiss(topic))),
  );
}

export const dismiss = (topic) => byId(`notice-${topic}`)?.remove();
