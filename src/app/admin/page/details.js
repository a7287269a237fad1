// The dialog for one request: why it ended as it did, what ran beside it, and all its figures.

import { valueOf } from "./choices.js";
import { button, element, find, foreign } from "./dom.js";
import { UNKNOWN, count, duration, rounded } from "./format.js";
import { MEANINGS, tone } from "./outcomes.js";
import { drawTimeline } from "./timeline.js";

const dialog = /** @type {HTMLDialogElement} */ (find("#details"));

export const detailsAreOpen = () => dialog.open;

/** @type {(entry: Entry, snapshot: Snapshot) => void} */
export function showDetails(entry, snapshot) {
  find("h2", dialog).replaceChildren(foreign(valueOf(entry, null)));
  find("#verdict").replaceChildren(verdict(entry, snapshot.feed.causes), ...interruptions(entry, snapshot));

  const margin = Math.max(1000, entry.duration_ms / 2);
  drawTimeline(find(".timeline", dialog), snapshot, {
    from: entry.start - margin,
    to: entry.start + entry.duration_ms + margin,
    selected: entry,
    onSelect: (other) => showDetails(other, snapshot),
  });

  const known = facts(entry).filter(([, value]) => value !== UNKNOWN);
  find("dl", dialog).replaceChildren(
    ...known.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))),
  );
  if (!dialog.open) dialog.showModal();
  find("#close").focus();
}

/** @type {(entry: Entry, causes: Feed["causes"]) => HTMLElement} */
function verdict({ outcome, cause }, causes) {
  const line = element("p", "", element("b", `outcome ${tone(outcome)}`, outcome), ` ${MEANINGS[outcome]}`);
  if (cause) line.append(` Cause: ${causes[cause]} (`, element("code", "", cause), ").");
  return line;
}

/** @type {(entry: Entry, snapshot: Snapshot) => HTMLElement[]} */
function interruptions(entry, snapshot) {
  const lines = [];
  if (entry.interrupted_ms) {
    const culprit = snapshot.entries.find(({ id }) => id === entry.interrupted_by);
    const name = culprit ? linkTo(culprit, snapshot) : `request ${entry.interrupted_by}, which is no longer kept`;
    lines.push(
      element(
        "p",
        "",
        `It lost ${duration(entry.interrupted_ms)} to other requests' prompts, most of it to `,
        name,
        ".",
      ),
    );
  }
  if (entry.interrupted_others_ms) {
    lines.push(
      element("p", "", `Its prompt held up other streams for ${duration(entry.interrupted_others_ms)} in all.`),
    );
  }
  return lines;
}

/** @type {(entry: Entry, snapshot: Snapshot) => HTMLElement} */
function linkTo(entry, snapshot) {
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
    ["Output tokens", count(entry.output_tokens)],
    ["Tokens/s", rounded(entry.tokens_per_second)],
    ["Open at arrival", count(entry.concurrency)],
    ["Server's model load", duration(server?.load_ms)],
    ["Server's queue", duration(server?.queue_ms)],
    ["Server's TTFT", duration(server?.ttft_ms)],
    ["TTFT beyond the server's", duration(residual)],
    ["Server's ITL", duration(server?.itl_ms)],
    ["Id", entry.id],
    ["Trace id", entry.trace_id ?? UNKNOWN],
    ["Response id", entry.response_id ?? UNKNOWN],
  ];
}

find("#close").addEventListener("click", () => dialog.close());
// The dialog's content fills it, so only a click on the backdrop has the dialog itself as its target.
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
