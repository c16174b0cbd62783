// The Share dialog.

import { ApiError, api, pathOf } from "./api.js";
import { button, element } from "./dom.js";
import { Field, grid, input, select } from "./fields.js";
import { hoursFromNow, moment } from "./format.js";
import { ask } from "./modal.js";

const SHARE_HOURS = { "Until I remove it": "", "For an hour": 1, "For a day": 24, "For a week": 168 };
const ACCESS = { View: "View only", Control: "Full control" };

export function editShares(session, changed) {
  const path = `${pathOf(session)}/shares`, list = element("ul", { ariaLabel: "Shared with" });
  const draw = ({ sharedWith }) => list.replaceChildren(...sharedWith.map(row));
  async function write(...request) {
    draw(await api(...request));
    changed();
  }
  function row({ user, group, access, expiresAt }) {
    const whom = new URLSearchParams(user ? { user } : { group });
    const end = expiresAt && `${new Date(expiresAt) > Date.now() ? "until" : "ended"} ${moment(expiresAt)}`;
    return element("li", { className: "share" },
      element("p", {}, user ?? `Group ${group}`, end && element("small", { className: "muted" }, ` ${end}`)),
      element("span", { className: "badge" }, ACCESS[access]),
      button("Remove", () => attempt(() => write("DELETE", `${path}?${whom}`))));
  }
  const mayShare = session.mayShare.length > 0;
  const whom = new Field("Name", input({ maxLength: 254, placeholder: "name@example.com", autofocus: true }), "user", "group");
  const kind = new Field("Kind", select([["User", "user"], ["Group", "group"]]));
  const access = new Field("Access", select(session.mayShare.map((access) => [ACCESS[access], access])), "access");
  const hours = new Field("How long", select(Object.entries(SHARE_HOURS)), "expiresAt");
  const fields = [whom, kind, access, hours];
  // Two people's names can differ in letter case alone, so that refusal can be overruled.
  const asTyped = element("input", { type: "checkbox" });
  const overrule = element("label", { className: "check", hidden: true }, asTyped, "Use the name as I typed it");
  whom.node.append(overrule);
  whom.control.oninput = () => ([overrule.hidden, asTyped.checked] = [true, false]);
  const hint = mayShare ? "Full control includes every file in the home." : "Its template allows no sharing.";
  draw(session);
  const attempt = ask({
    title: `Share ${session.title}`,
    content: [list, mayShare && grid(fields), element("p", { className: "muted" }, hint)],
    fields,
    confirm: mayShare && "Share",
    cancel: "Done",
    stayOpen: true,
    async submit() {
      if (!whom.value) throw new ApiError(422, `Type the name of a ${kind.value}.`, kind.value);
      const expiresAt = hours.value ? hoursFromNow(hours.value) : undefined;
      const share = { [kind.value]: whom.value, access: access.value, expiresAt, checkSpelling: !asTyped.checked };
      await write("POST", path, share).catch((error) => {
        if (error.suggestion) overrule.hidden = false;
        throw error;
      });
      whom.enter("");
    },
  });
}
