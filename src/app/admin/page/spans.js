// One request as a bar of spans: waiting, generating, its longest gap, and an open stream's present silence.

import { element, withVariables } from "./dom.js";

/** Every stream has a longest gap. It is drawn only if a reader would notice it, and it stands out from the pace. */
const NOTICEABLE_GAP_MS = 250;
const UNUSUAL_GAP_IN_ITLS = 3;

/** @typedef {[kind: string, from: Known | undefined, to: Known | undefined]} Span In ms after arrival. */

/**
 * @param {Entry} entry
 * @returns {Span[]}
 */
export function observedSpans(entry) {
  const { stream, ttft_ms, last_output_ms, duration_ms, longest_gap_at_ms, longest_gap_ms } = entry;
  /** @type {Span[]} */
  const spans = [
    [stream ? "wait" : "whole", 0, ttft_ms ?? duration_ms],
    ["output", ttft_ms, last_output_ms],
  ];
  if (ttft_ms !== null) spans.unshift(["rest", 0, duration_ms]);
  // A short prompt that is read beside a long one gets a small share of the blame, and must not look like the cause.
  if ((entry.interrupted_others_ms ?? 0) >= NOTICEABLE_GAP_MS) {
    // Time in the queue holds nobody up.
    spans.push(["culprit", entry.server?.queue_ms ?? 0, ttft_ms ?? entry.server?.ttft_ms ?? duration_ms]);
  }
  const gap = longest_gap_ms ?? 0;
  if (longest_gap_at_ms !== null && gap >= Math.max(NOTICEABLE_GAP_MS, UNUSUAL_GAP_IN_ITLS * (entry.itl_ms ?? 0))) {
    spans.push(["gap", longest_gap_at_ms, longest_gap_at_ms + gap]);
  }
  if ((entry.silence_ms ?? 0) >= NOTICEABLE_GAP_MS) spans.push(["gap", last_output_ms, duration_ms]);
  return spans;
}

/**
 * @param {Entry} entry
 * @returns {Span[]}
 */
export function reportedSpans({ server, duration_ms }) {
  const queue = server?.queue_ms ?? 0;
  // A span is drawn at least 2px wide, which would overstate a negligible queue.
  return [
    ["queue", 0, queue > duration_ms / 100 ? queue : null],
    ["prefill", queue, server?.ttft_ms],
    ["decode", server?.ttft_ms, server?.e2el_ms],
  ];
}

/**
 * The style sheet places them against the `--scale` of an element around them.
 * @param {Span[]} spans
 */
export function drawSpans(spans) {
  return spans.flatMap(([kind, from, to]) =>
    from == null || to == null ? [] : withVariables(element("i", `span ${kind}`), { from, to }),
  );
}
