// What `streamgauge report` would find in the latest requests, each with a way to the worst of them.

import { showDetails } from "./details.js";
import { button, element, find } from "./dom.js";
import { counted } from "./format.js";

/** @typedef {(entry: Entry) => Known | undefined} Badness */

/** @type {Record<string, Badness>} */
const BY_FIGURE = {
  ttft: (entry) => entry.ttft_ms,
  itl: (entry) => entry.itl_ms,
  e2el: (entry) => entry.e2el_ms,
  failures: (entry) => (entry.failed ? entry.start : null),
  abandoned: (entry) => (entry.outcome === "cancelled" ? entry.duration_ms : null),
};

/** @param {Snapshot} snapshot */
export function drawFindings(snapshot) {
  const { list, all_clear, requests } = snapshot.feed.findings;
  find("#findings").hidden = list.length === 0 && all_clear === null;
  find("#findings h2 small").textContent = `in the latest ${counted(requests, "finished request")}`;
  const items = list.map((finding, index) => {
    const item = element("li", "found", sentence(finding.text));
    const worst = worstOf(finding, snapshot.entries);
    if (worst) item.append(button(`${finding.kind} ${index}`, () => showDetails(worst, snapshot), "Show the worst"));
    return item;
  });
  if (all_clear !== null) items.push(element("li", "", sentence(all_clear)));
  find("#findings ul").replaceChildren(...items);
}

/**
 * A finding has its flags in backticks.
 * @param {string} text
 */
function sentence(text) {
  const parts = text.split(/`(--[^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part));
  return element("p", "", ...parts);
}

/**
 * It is one of the requests that the finding names. Undefined if none of those is kept.
 * @type {(finding: Finding, entries: Entry[]) => Entry | undefined}
 */
function worstOf(finding, entries) {
  const badness = badnessFor(finding);
  const named = entries.filter((entry) => isNamedBy(finding, entry) && badness(entry));
  return named.sort((a, b) => Number(badness(b)) - Number(badness(a)))[0];
}

/** @type {(finding: Finding) => Badness} */
function badnessFor({ kind, figure, reason, changed_part }) {
  if (kind === "interference") return (entry) => entry.interrupted_others_ms;
  if (kind === "cache_miss") {
    const isAlike = (/** @type {Entry} */ entry) => entry.cache_miss === reason && entry.changed_part === changed_part;
    return (entry) => (isAlike(entry) ? Number(entry.reread_share) * Number(entry.prompt_bytes) : null);
  }
  return BY_FIGURE[figure] ?? (() => null);
}

/** @type {(finding: Finding, entry: Entry) => boolean} */
function isNamedBy({ from, to, model, labels }, entry) {
  return (
    entry.outcome !== "open" &&
    entry.start <= Date.parse(to) &&
    entry.start + entry.duration_ms >= Date.parse(from) &&
    (model == null || model === (entry.model ?? "unknown")) &&
    Object.entries(labels ?? {}).every(([name, value]) => entry.labels[name] === value)
  );
}
