// What the page says in words: that it is empty or idle, and that counts are missing.

import { find, setText } from "./dom.js";
import { clockTime, count, duration } from "./format.js";

const WINDOW_MS = 300_000;

/** @param {Snapshot} snapshot */
export function drawNotices({ feed, entries }) {
  const { summary } = feed;
  find("#empty").hidden = entries.length > 0;
  find("#board").hidden = entries.length === 0;
  setText(find("#address"), feed.listen.replace(/^(0\.0\.0\.0|\[::\])/, location.hostname));

  find("#uncounted").hidden = summary.uncounted === 0;
  setText(find("#uncounted b"), `${count(summary.uncounted)} of ${count(summary.requests)} requests had`);
  find("#broke-off").hidden = summary.completed_uncounted > 0;
  find("#ask-for-counts").hidden = summary.completed_uncounted === 0;

  const lastEnd = Math.max(0, ...entries.map((entry) => entry.start + entry.duration_ms));
  find("#idle").hidden = feed.now_ms - lastEnd < WINDOW_MS - feed.step_seconds * 1000;
  setText(find("#idle span"), `${duration(feed.now_ms - lastEnd)} ago, at ${clockTime(lastEnd)}`);
}
