// Overview's grid of tiles. Only the tiles that are on screen, in a visible tab, ask their desktops for pictures.

import { isStopped } from "./api.js";
import { UNASKED } from "./arrival.js";
import { statusOf } from "./cards.js";
import { byId, drawList, element } from "./dom.js";
import { Thumbnail } from "./thumbnail.js";

/** @typedef {import("./models.js").Session & {protocol: string, access: string | null, path: string, status: string}} Session */

/** By session UID. A thumbnail outlives the redrawing of its tile. @type {Map<string, Thumbnail>} */
const thumbnails = new Map();
/** @type {WeakSet<Element>} */
const onScreen = new WeakSet();

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) onScreen.add(target);
    else onScreen.delete(target);
  }
  watchWhatIsSeen();
});

function watchWhatIsSeen() {
  for (const thumbnail of thumbnails.values()) thumbnail.setWatched(onScreen.has(thumbnail.node) && !document.hidden);
}

/** @param {Session} session @returns {string | null} */
function whyNoPicture(session) {
  if (isStopped(session)) return "This desktop is stopped.";
  if (session.phase !== "Running") return "This desktop is not running.";
  return session.protocol === "VNC" ? null : "An HTTP desktop has no screen to show.";
}

/** @param {Session} session */
function tileOf(session) {
  const { uid, user, title, access, path, phase } = session;
  // A click on a stopped desktop's tile must not start it. The viewer offers that.
  const href = access && path + (phase === "Running" ? "" : UNASKED);
  return { uid, user, title, href, status: statusOf(session), caption: whyNoPicture(session) };
}

/** @param {ReturnType<typeof tileOf>} tile */
function drawTile({ uid, user, title, href, status, caption }) {
  const content = [
    thumbnails.get(uid)?.node ?? element("div", { className: "picture" }, element("span", {}, caption)),
    element("h3", { title: user }, user),
    element("p", { className: "muted", title }, title),
    element("span", { className: `badge ${status.tone}` }, status.label),
  ];
  // In a tab of its own, the viewer leaves the grid where it was, and the class is not told of its watcher again.
  const body = href ? element("a", { href, target: "_blank" }, ...content) : element("div", {}, ...content);
  return element("li", { className: "thumbnail" }, body);
}

/** Shows a tile for each of these sessions, and disconnects from all others. @param {Session[]} sessions */
export function drawThumbnails(sessions) {
  const live = new Map(sessions.filter((session) => !whyNoPicture(session)).map((session) => [session.uid, session]));
  for (const [uid, thumbnail] of thumbnails) {
    if (live.has(uid)) continue;
    observer.unobserve(thumbnail.node);
    thumbnail.close();
    thumbnails.delete(uid);
  }
  for (const [uid, session] of live) {
    if (thumbnails.has(uid)) continue;
    const thumbnail = new Thumbnail(session);
    thumbnails.set(uid, thumbnail);
    observer.observe(thumbnail.node);
  }
  const tiles = sessions.map(tileOf).sort((one, other) => one.user.localeCompare(other.user));
  drawList(byId("thumbnails"), tiles, (/** @type {{uid: string}} */ { uid }) => uid, drawTile);
}

document.addEventListener("visibilitychange", watchWhatIsSeen);
