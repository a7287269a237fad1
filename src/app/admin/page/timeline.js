// Requests side by side on one clock, with a line from each interrupted stream to the request that held it up.

import { choices, isChosen, valueOf } from "./choices.js";
import { button, element, foreign, withVariables } from "./dom.js";
import { clockTime, counted, duration } from "./format.js";
import { layOut } from "./lanes.js";
import { drawSpans, observedSpans } from "./spans.js";
import { oneTabStop } from "./steady.js";

/** @typedef {{ from: number, to: number, selected?: Entry, onSelect: (entry: Entry) => void }} TimelineView */

/** The more lanes there are, the thinner is a row, and the more rows a band's name takes. */
const MIN_NAME_ROWS = 2;
const LANES_PER_NAME_ROW = 7;
/** With fewer rows, a lone request would be a thick slab. */
const MIN_ROWS = 16;

/** @type {WeakMap<HTMLElement, import("./lanes.js").Band[]>} */
const layouts = new WeakMap();

/** @type {(container: HTMLElement, snapshot: Snapshot, view: TimelineView) => void} */
export function drawTimeline(container, { feed, entries }, view) {
  const { from, to, selected } = view;
  const visible = entries.filter((entry) => entry.start < to && entry.start + entry.duration_ms > from);
  visible.sort((a, b) => importance(b, selected) - importance(a, selected));
  const earlier = selected ? [] : (layouts.get(container) ?? []);
  const bands = layOut(visible, (entry) => valueOf(entry, choices.grouping), earlier);
  layouts.set(container, bands);

  const { plot, rowOf } = drawBands(bands);
  const drawn = visible.filter(({ id }) => rowOf.has(id)).sort((a, b) => b.start - a.start);
  const bars = drawn.map((entry) => withVariables(drawBar(entry, view), { row: Number(rowOf.get(entry.id)) }));
  oneTabStop(bars);
  plot.append(...bars, ...drawn.flatMap((entry) => drawLink(entry, drawn, rowOf, from)));
  withVariables(plot, { scale: to - from });

  const remarks = [];
  const undrawn = visible.length - drawn.length + (to >= feed.now_ms ? unlistedOpen(feed.open) : 0);
  if (undrawn > 0) remarks.push(`No room for ${counted(undrawn, "more request")}.`);
  const { complete_since_ms } = feed.kept;
  if (complete_since_ms > from) {
    plot.prepend(withVariables(element("i", "partial"), { from: 0, to: complete_since_ms - from }));
    remarks.push(`Before ${clockTime(complete_since_ms)}, mainly failed and slow requests are kept.`);
  }
  const ticks = [0, 1, 2, 3].map((n) => element("span", "", clockTime(from + (n * (to - from)) / 3)));
  container.replaceChildren(plot, element("p", "axis", ...ticks), element("p", "remark", remarks.join(" ")));
}

/**
 * The empty plot with the bands' names, and the row of each request by its id.
 * @param {import("./lanes.js").Band[]} bands
 */
function drawBands(bands) {
  const plot = element("div", "plot");
  const nameRows = Math.max(MIN_NAME_ROWS, bands.flatMap((band) => band.lanes).length / LANES_PER_NAME_ROW);
  /** @type {Map<string, number>} */
  const rowOf = new Map();
  let row = 0;
  for (const { name, lanes } of bands) {
    plot.append(withVariables(element("p", "band-name", name === null ? "all others" : foreign(name)), { row }));
    row += nameRows;
    for (const lane of lanes) {
      for (const { id } of lane) rowOf.set(id, row);
      row += 1;
    }
  }
  return { plot: withVariables(plot, { rows: Math.max(row + 0.5, MIN_ROWS) }), rowOf };
}

/** @param {OpenOverview} open */
const unlistedOpen = ({ waiting, generating, requests }) => waiting + generating - requests.length;

/**
 * Where lanes run short, the requests that explain something get theirs first.
 * @type {(entry: Entry, selected?: Entry) => number}
 */
function importance(entry, selected) {
  if (entry === selected || entry.id === selected?.interrupted_by) return 3;
  if (entry.interrupted_others_ms || entry.stalled) return 2;
  return isChosen(entry) ? 1 : 0;
}

/** @type {(entry: Entry, view: TimelineView) => HTMLElement} */
function drawBar(entry, { from, selected, onSelect }) {
  const bar = button(entry.id, () => onSelect(entry), ...drawSpans(observedSpans(entry)));
  const names = [valueOf(entry, null), ...Object.values(entry.labels)].join(", ");
  bar.title = `${names}: ${entry.outcome}, ${duration(entry.duration_ms)} from ${clockTime(entry.start)}`;
  bar.className = "bar";
  bar.classList.toggle("open", entry.outcome === "open");
  bar.classList.toggle("failed", Boolean(entry.failed));
  bar.classList.toggle("selected", entry === selected);
  bar.classList.toggle("faint", !selected && !isChosen(entry));
  const start = entry.start - from;
  return withVariables(bar, { from: start, to: start + entry.duration_ms, length: entry.duration_ms });
}

/**
 * A prefill ends at the request's first output, or the freeze does where that can't be seen. The line stands there.
 * @type {(victim: Entry, drawn: Entry[], rowOf: Map<string, number>, from: number) => HTMLElement[]}
 */
function drawLink(victim, drawn, rowOf, from) {
  const culprit = victim.interrupted_by && drawn.find(({ id }) => id === victim.interrupted_by);
  if (!culprit) return [];
  const gapEnd = victim.start + (victim.longest_gap_at_ms ?? 0) + (victim.longest_gap_ms ?? 0);
  const prefillEnd = culprit.ttft_ms === null ? gapEnd : culprit.start + culprit.ttft_ms;
  const at = Math.min(prefillEnd, victim.start + victim.duration_ms) - from;
  const [row, other] = [Number(rowOf.get(victim.id)), Number(rowOf.get(culprit.id))];
  const link = element("i", row < other ? "link down" : "link up");
  return [withVariables(link, { from: at, row: Math.min(row, other), height: Math.abs(row - other) })];
}
