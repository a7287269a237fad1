// The card of the open requests, with the stalled ones by name.
//
// It is an alarm, so it never stands still. While it is in use its rows keep their places, and new ones come below.

import { showDetails } from "./details.js";
import { button, element, find, foreign } from "./dom.js";
import { count, duration, visible } from "./format.js";
import { oneTabStop } from "./steady.js";

const MAX_ROWS = 100;

/** @type {Map<string, HTMLElement>} */
const rows = new Map();
/** @type {Snapshot} */
let latest;

/** @type {(snapshot: Snapshot, inUse: boolean) => void} */
export function drawOpen(snapshot, inUse) {
  latest = snapshot;
  const { open } = snapshot.feed;
  for (const key of /** @type {const} */ (["waiting", "generating", "stalled"])) {
    find(`#${key}`).textContent = count(open[key]);
  }
  find("#open").classList.toggle("bad", open.stalled > 0);

  const list = find("#silences ul");
  if (!inUse) {
    rows.clear();
    list.replaceChildren();
  }
  for (const stall of open.longest_stalls) {
    if (rows.has(stall.id) || rows.size === MAX_ROWS) continue;
    const row = drawRow(stall);
    rows.set(stall.id, row);
    list.append(element("li", "", row));
  }
  for (const [id, row] of rows) find("span", row).replaceChildren(...stateOf(entryWith(id)));
  oneTabStop([...rows.values()]);

  const unlisted = open.stalled - [...rows.keys()].filter((id) => entryWith(id)?.stalled).length;
  const remark = find("#silences p");
  remark.replaceChildren();
  if (unlisted > 0) remark.append(`and ${count(unlisted)} more`);
  if (open.stalled === 0) remark.append("longest silence ", element("b", "", duration(open.longest_silence_ms)));
}

/** @param {string} id */
const entryWith = (id) => latest.entries.find((entry) => entry.id === id);

/** @param {OpenEntry} stall */
function drawRow({ id, model, labels }) {
  const select = () => {
    const entry = entryWith(id);
    if (entry) showDetails(entry, latest);
  };
  return button(id, select, foreign([model, ...Object.values(labels)].map(visible).join(" · ")), element("span", ""));
}

/** @param {Entry | undefined} entry */
function stateOf(entry) {
  if (!entry) return ["no longer listed"];
  if (entry.outcome !== "open") return [`ended: ${entry.outcome}`];
  if (!entry.stalled) return ["going again"];
  return [entry.generating ? "silent for " : "waiting for ", element("b", "alarm", duration(entry.silence_ms))];
}
