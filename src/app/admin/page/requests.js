// The list of finished requests, with its filters. A search finds open ones too.

import { choices, choose, isChosen, toggleValue, valueOf } from "./choices.js";
import { showDetails } from "./details.js";
import { button, element, field, find, foreign, withVariables } from "./dom.js";
import { clockTime, count, duration } from "./format.js";
import { MEANINGS, tone } from "./outcomes.js";
import { drawSpans, observedSpans, reportedSpans } from "./spans.js";
import { drawTable, sorted } from "./table.js";

const ROWS = 50;
/** A time of day alone would pass off an older request as a fresh one. */
const FRESH_MS = 300_000;

/** @param {Snapshot} snapshot */
export function drawRequests(snapshot) {
  const listed = snapshot.entries.filter((entry) => entry.outcome !== "open" || choices.search.trim() !== "");
  const chosen = listed.filter(isChosen);
  const sort = choices.requestSort;
  const rows = sorted(chosen, columnsFor(snapshot, 0), sort).slice(0, ROWS);
  const scale = scaleFor(rows);
  const table = withVariables(find("#requests table"), { scale });
  drawTable(table, columnsFor(snapshot, scale), rows, { sort, onSort: (requestSort) => choose({ requestSort }) });

  find("#requests h2 small").textContent = `${rows.length} of the ${count(listed.length)} that are kept`;
  find("#none").hidden = rows.length > 0;
  field("#show").value = choices.outcome;
  find("#filters").replaceChildren(
    ...[...choices.values].map(([grouping, value]) =>
      button(`filter ${grouping}`, () => toggleValue(grouping, value), `${grouping ?? "model"} `, foreign(value), " ✕"),
    ),
  );
}

/**
 * A round length that holds nine requests in ten, so that one long request doesn't flatten the rest.
 * @param {Entry[]} entries
 */
function scaleFor(entries) {
  const durations = entries.map((entry) => entry.duration_ms).sort((a, b) => a - b);
  const least = Math.max(1, durations[Math.ceil(durations.length * 0.9) - 1] ?? 0);
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * Math.ceil(least / decade);
}

/** @type {(snapshot: Snapshot, scale: number) => Column<Entry>[]} */
function columnsFor(snapshot, scale) {
  const now = snapshot.feed.now_ms;
  return [
    { title: "Model", className: "name", cell: (entry) => nameCell(entry, snapshot) },
    {
      title: "Started",
      rank: ({ start }) => start,
      cell: ({ start }) => (now - start < FRESH_MS ? clockTime(start) : `${duration(now - start)} ago`),
    },
    { title: `0 to ${duration(scale)}`, className: "track extra", cell: (entry) => trackCell(entry, scale) },
    latency("TTFT", "ttft_ms"),
    latency("ITL", "itl_ms"),
    latency("E2EL", "e2el_ms"),
    { ...latency("Longest gap", "longest_gap_ms"), className: "extra" },
    {
      title: "Tokens",
      className: "tokens extra",
      rank: (entry) => entry.output_tokens,
      cell: (entry) => count(entry.output_tokens),
    },
    {
      title: "Outcome",
      className: "ending",
      cell: ({ outcome }) => element("span", `outcome ${tone(outcome)}`, outcome),
    },
  ];
}

/** @type {(title: string, key: "ttft_ms" | "itl_ms" | "e2el_ms" | "longest_gap_ms") => Column<Entry>} */
const latency = (title, key) => ({ title, rank: (entry) => entry[key], cell: (entry) => duration(entry[key]) });

/** @type {(entry: Entry, snapshot: Snapshot) => HTMLElement} */
function nameCell(entry, snapshot) {
  const notes = Object.keys(entry.labels).length > 0 ? Object.values(entry.labels) : [entry.api];
  if (entry.prefill_only) notes.push("prefill leg");
  const note = element("small", "", notes.join(" · "));
  return button(entry.id, () => showDetails(entry, snapshot), foreign(valueOf(entry, null)), " ", note);
}

/** @type {(entry: Entry, scale: number) => HTMLElement} */
function trackCell(entry, scale) {
  const spans = drawSpans([...observedSpans(entry), ...reportedSpans(entry)]);
  return element("div", entry.duration_ms > scale ? "longer" : "", ...spans);
}

const outcomes = Object.keys(MEANINGS).filter((outcome) => outcome !== "open");
find("#show optgroup").append(...outcomes.map((outcome) => new Option(outcome)));
field("#show").addEventListener("change", () => choose({ outcome: field("#show").value }));
field("#search").addEventListener("input", () => choose({ search: field("#search").value }));
