// The table of the prefix cache: what each group could have had from it, what it got, and why it missed.

import { element, find, withVariables } from "./dom.js";
import { UNKNOWN, bytes, count, counted, percent } from "./format.js";
import { chosenGroups, nameColumn } from "./groups.js";
import { drawTable } from "./table.js";

/** @typedef {Group & { cache: CacheUse }} CacheRow */

const ROWS = 8;

/** @param {Snapshot} snapshot */
export function drawCache({ feed }) {
  const groups = /** @type {CacheRow[]} */ (chosenGroups(feed).filter((group) => group.cache));
  const rows = groups.toSorted((a, b) => (b.cache.reread_bytes ?? 0) - (a.cache.reread_bytes ?? 0)).slice(0, ROWS);
  find("#cache").hidden = rows.length === 0;
  drawTable(find("#cache table"), [nameColumn(), ...FIGURES], rows);

  const remarks = [];
  if (groups.length > ROWS) remarks.push(`These are the ${ROWS} of ${count(groups.length)} whose misses cost most.`);
  if (groups.every(({ cache }) => cache.cached.mean === null)) {
    remarks.push("No reply reported its cached tokens, so a prompt that the server did not keep can't be seen.");
  }
  find("#cache .remark").textContent = remarks.join(" ");
}

/**
 * A mean would hide a cache that has just broken, so the latest share comes first.
 * @param {ShareHistory} share
 */
function shareCell({ mean, history }) {
  if (mean === null) return UNKNOWN;
  const bars = history.map((share) => withVariables(element("i", share === null ? "none" : ""), { share: share ?? 0 }));
  const chart = element("span", "history", ...bars);
  chart.ariaHidden = "true";
  const latest = element("b", "", percent(history.findLast((share) => share !== null)));
  return element("span", "share", chart, latest, element("small", "extra", `mean ${percent(mean)}`));
}

/** @param {CacheRow} row */
function missesCell({ cache }) {
  if (cache.reusable.mean === null) return UNKNOWN;
  const lines = Object.entries(cache.misses).map(([reason, misses]) =>
    element("div", "alarm", `${count(misses)} ${reason}`),
  );
  return lines.length > 0 ? element("div", "", ...lines) : "none seen";
}

/** @param {CacheRow} row */
function rereadCell({ cache }) {
  if (cache.reread_tokens !== null) return counted(cache.reread_tokens, "token");
  return cache.reread_bytes ? bytes(cache.reread_bytes) : UNKNOWN;
}

/** @type {Column<CacheRow>[]} */
const FIGURES = [
  {
    title: "Reusable",
    className: "wait",
    hint: "How much of its prompts a cache could have had",
    cell: ({ cache }) => shareCell(cache.reusable),
  },
  {
    title: "Cached",
    className: "output",
    hint: "The share of input tokens that the server read from its cache",
    cell: ({ cache }) => shareCell(cache.cached),
  },
  { title: "Misses", cell: missesCell },
  { title: "Read again", hint: "What the misses cost", cell: rereadCell },
  {
    title: "Repeats",
    className: "extra",
    hint: "Requests with the same prompt as one just before, as with a retry",
    cell: ({ cache }) => count(cache.repeats),
  },
];
