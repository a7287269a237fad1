// What the page says in words: that it is empty or idle, that counts are missing, and who holds up whom.

import { showDetails } from "./details.js";
import { button, element, find, foreign, setText } from "./dom.js";
import { clockTime, count, duration } from "./format.js";

const WINDOW_MS = 300_000;
/** Less than this in five minutes is not worth a headline. */
const NOTABLE_INTERRUPTION_MS = 1000;

/** @param {Snapshot} snapshot */
export function drawNotices({ feed, entries }) {
  const { summary } = feed;
  find("#empty").hidden = entries.length > 0;
  find("#board").hidden = entries.length === 0;
  setText(find("#address"), feed.listen.replace(/^(0\.0\.0\.0|\[::\])/, location.hostname));

  find("#uncounted").hidden = summary.uncounted === 0;
  setText(find("#uncounted b"), `${count(summary.uncounted)} of ${count(summary.requests)} requests had`);

  const lastEnd = Math.max(0, ...entries.map((entry) => entry.start + entry.duration_ms));
  find("#idle").hidden = feed.now_ms - lastEnd < WINDOW_MS - feed.step_seconds * 1000;
  setText(find("#idle span"), `${duration(feed.now_ms - lastEnd)} ago, at ${clockTime(lastEnd)}`);
}

/** @param {Snapshot} snapshot */
export function drawNeighbour(snapshot) {
  const { feed, entries } = snapshot;
  const [name, groups] = Object.entries(feed.groups.labels)[0] ?? ["model", feed.groups.models];
  const culprit = greatest(groups, (group) => group.interrupted_others_ms);
  const victim = greatest(groups, (group) => group.interrupted_ms);
  const notice = find("#neighbour");
  notice.hidden = (culprit?.interrupted_others_ms ?? 0) < NOTABLE_INTERRUPTION_MS;
  if (!culprit) return;

  const named = (/** @type {Group} */ group) => element("b", "", `${name} `, foreign(group.value));
  const sentence = element("p", "", "Prompts from ", named(culprit));
  sentence.append(` held up other streams for ${duration(culprit.interrupted_others_ms)} in all.`);
  if (victim) sentence.append(" The streams of ", named(victim), ` lost ${duration(victim.interrupted_ms)}.`);
  notice.replaceChildren(sentence);

  const recent = entries.filter((entry) => feed.now_ms - entry.start - entry.duration_ms < WINDOW_MS);
  const worst = greatest(recent, (entry) => entry.interrupted_others_ms);
  if (worst) notice.append(button("worst", () => showDetails(worst, snapshot), "Show the worst"));
}

/**
 * Undefined unless one is above zero.
 * @type {<Item>(items: Item[], measure: (item: Item) => Known | undefined) => Item | undefined}
 */
function greatest(items, measure) {
  return items.filter(measure).sort((a, b) => Number(measure(b)) - Number(measure(a)))[0];
}
