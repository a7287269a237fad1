// The card of the open requests, with the stalled ones by name.

import { showDetails } from "./details.js";
import { button, element, find, foreign } from "./dom.js";
import { count, duration } from "./format.js";
import { oneTabStop } from "./steady.js";

/** @param {Snapshot} snapshot */
export function drawOpen(snapshot) {
  const { open } = snapshot.feed;
  for (const key of /** @type {const} */ (["waiting", "generating", "stalled"])) {
    find(`#${key}`).textContent = count(open[key]);
  }
  find("#open").classList.toggle("bad", open.stalled > 0);

  const stalls = open.longest_stalls.map((stall) => drawStall(stall, snapshot));
  oneTabStop(stalls);
  const lines = stalls.map((stall) => element("li", "", stall));
  if (open.stalled > stalls.length) lines.push(element("li", "", `and ${count(open.stalled - stalls.length)} more`));
  if (open.stalled === 0)
    lines.push(element("li", "", "longest silence ", element("b", "", duration(open.longest_silence_ms))));
  find("#silences").replaceChildren(...lines);
}

/** @type {(stall: OpenEntry, snapshot: Snapshot) => HTMLElement} */
function drawStall({ id, model, labels, generating, silence_ms }, snapshot) {
  const entry = snapshot.entries.find((other) => other.id === id);
  const state = generating ? "silent for " : "waiting for ";
  return button(
    id,
    () => entry && showDetails(entry, snapshot),
    foreign([model, ...Object.values(labels)].join(" · ")),
    element("span", "", state, element("b", "", duration(silence_ms))),
  );
}
