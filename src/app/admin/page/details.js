// The dialog for one request: why it ended as it did, what ran beside it, and all its figures.

import { valueOf } from "./choices.js";
import { button, element, find, foreign } from "./dom.js";
import { UNKNOWN, bytes, count, duration, percent, rounded } from "./format.js";
import { MEANINGS, tone } from "./outcomes.js";
import { drawTimeline } from "./timeline.js";

const dialog = /** @type {HTMLDialogElement} */ (find("#details"));

/** @type {Record<string, string>} */
const MISSES = {
  prompt_changed: "The client changed something that it had sent before",
  served_elsewhere: "Turns of its conversation went to another replica",
  not_kept: "The server did not keep its conversation",
};

/** @type {Entry | null} */
let shown = null;

export const detailsAreOpen = () => dialog.open;

/** @type {(entry: Entry, snapshot: Snapshot) => void} */
export function showDetails(entry, snapshot) {
  drawFigures(entry, snapshot);
  drawSurroundings(entry, snapshot);
  if (!dialog.open) dialog.showModal();
  find("#close").focus();
}

/**
 * The dialog follows an open request until it ends.
 * @param {Snapshot} snapshot
 */
export function followDetails(snapshot) {
  if (!dialog.open || shown?.outcome !== "open") return;
  const entry = snapshot.entries.find(({ id }) => id === shown?.id);
  if (!entry) {
    find("#verdict").replaceChildren(element("p", "", "It is no longer listed. These are its last known figures."));
    return;
  }
  drawFigures(entry, snapshot);
  if (entry.outcome !== "open" || !find(".timeline", dialog).matches(":hover")) drawSurroundings(entry, snapshot);
}

/** @type {(entry: Entry, snapshot: Snapshot) => void} */
function drawFigures(entry, snapshot) {
  shown = entry;
  find("h2", dialog).replaceChildren(foreign(valueOf(entry, null)));
  find("#verdict").replaceChildren(
    verdict(entry, snapshot.feed.causes),
    ...conversation(entry, snapshot),
    ...interruptions(entry, snapshot),
  );
  const known = facts(entry).filter(([, value]) => value !== UNKNOWN);
  find("dl", dialog).replaceChildren(
    ...known.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))),
  );
}

/** @type {(entry: Entry, snapshot: Snapshot) => void} */
function drawSurroundings(entry, snapshot) {
  const margin = Math.max(1000, entry.duration_ms / 2);
  drawTimeline(find(".timeline", dialog), snapshot, {
    from: entry.start - margin,
    to: entry.start + entry.duration_ms + margin,
    selected: entry,
    onSelect: (other) => showDetails(other, snapshot),
  });
}

/** @type {(entry: Entry, causes: Feed["causes"]) => HTMLElement} */
function verdict({ outcome, cause }, causes) {
  const line = element("p", "", element("b", `outcome ${tone(outcome)}`, outcome), ` ${MEANINGS[outcome]}`);
  if (cause) line.append(` Cause: ${causes[cause]} (`, element("code", "", cause), ").");
  return line;
}

/** @type {(entry: Entry, snapshot: Snapshot) => HTMLElement[]} */
function conversation({ repeats, continues, cache_miss, changed_part, reread_share }, snapshot) {
  const lines = [];
  if (repeats) lines.push(element("p", "", "It has the same prompt as ", linkTo(repeats, snapshot), "."));
  else if (continues) lines.push(element("p", "", "It is the next turn after ", linkTo(continues, snapshot), "."));
  if (cache_miss) {
    const where = changed_part ? [", first in ", element("code", "", changed_part)] : [];
    const cost = `, so ${percent(reread_share)} of its prompt was read again (`;
    lines.push(element("p", "", MISSES[cache_miss], ...where, cost, element("code", "", cache_miss), ")."));
  }
  return lines;
}

/** @type {(entry: Entry, snapshot: Snapshot) => HTMLElement[]} */
function interruptions(entry, snapshot) {
  const lines = [];
  if (entry.interrupted_ms) {
    const culprit = entry.interrupted_by ? [", most of it to ", linkTo(entry.interrupted_by, snapshot)] : [];
    lines.push(element("p", "", `It lost ${duration(entry.interrupted_ms)} to other requests' prompts`, ...culprit, "."));
  }
  if (entry.interrupted_others_ms) {
    lines.push(
      element("p", "", `Its prompt held up other streams for ${duration(entry.interrupted_others_ms)} in all.`),
    );
  }
  return lines;
}

/** @type {(id: string, snapshot: Snapshot) => HTMLElement | string} */
function linkTo(id, snapshot) {
  const entry = snapshot.entries.find((other) => other.id === id);
  if (!entry) return `request ${id}, which is no longer kept`;
  const labels = Object.entries(entry.labels).map(([name, value]) => `${name} ${value}`);
  const who = foreign(labels.join(", ") || valueOf(entry, null));
  return button(entry.id, () => showDetails(entry, snapshot), `request ${entry.id.slice(0, 8)} of `, who);
}

/**
 * @param {Entry} entry
 * @returns {[name: string, value: string][]}
 */
function facts(entry) {
  const { server } = entry;
  const residual =
    entry.ttft_ms != null && server?.ttft_ms != null ? Math.max(0, entry.ttft_ms - server.ttft_ms) : null;
  return [
    ["Started", new Date(entry.start).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" })],
    ...Object.entries(entry.labels),
    ["API", `${entry.api}, ${entry.stream ? "streamed" : "unstreamed"}`],
    ["Status", `${entry.status ?? UNKNOWN}`],
    ["Finish reason", entry.finish_reason ?? UNKNOWN],
    ["Headers", duration(entry.headers_ms)],
    ["TTFT", duration(entry.ttft_ms)],
    ["ITL", duration(entry.itl_ms)],
    ["E2EL", duration(entry.e2el_ms)],
    ["Longest gap", duration(entry.longest_gap_ms)],
    ["Silent for", duration(entry.silence_ms)],
    ["Open for", duration(entry.duration_ms)],
    ["Held up by the client", duration(entry.client_wait_ms)],
    ["Held up by the proxy", duration(entry.added_delay_ms)],
    ["Input tokens", count(entry.input_tokens)],
    ["Of those, cached", count(entry.cached_tokens)],
    ["Prompt size", entry.prompt_bytes == null ? UNKNOWN : bytes(entry.prompt_bytes)],
    ["Of that, reusable", percent(entry.reusable_share)],
    ["Output tokens", count(entry.output_tokens)],
    ["Tokens/s", rounded(entry.tokens_per_second)],
    ["Open at arrival", count(entry.concurrency)],
    ["Server's model load", duration(server?.load_ms)],
    ["Server's queue", duration(server?.queue_ms)],
    ["Server's TTFT", duration(server?.ttft_ms)],
    ["TTFT beyond the server's", duration(residual)],
    ["Server's ITL", duration(server?.itl_ms)],
    ["Id", entry.id],
    ["Conversation", entry.conversation ?? UNKNOWN],
    ["Continues", entry.continues ?? UNKNOWN],
    ["Repeats", entry.repeats ?? UNKNOWN],
    ["Reuses the start of", entry.reuses ?? UNKNOWN],
    ["Trace id", entry.trace_id ?? UNKNOWN],
    ["Response id", entry.response_id ?? UNKNOWN],
  ];
}

find("#close").addEventListener("click", () => dialog.close());
// The dialog's content fills it, so only a click on the backdrop has the dialog itself as its target.
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
