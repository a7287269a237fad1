// The five figures at the top, with their charts. Both axes of a chart run from 0 to 100.

import { element, find } from "./dom.js";
import { count, counted, duration, rounded } from "./format.js";

const SHORTEST_CHART_SECONDS = 30;

/** @typedef {{ key: Measure, format: typeof duration, tail: (keyof Percentiles)[] }} Headline */
/** @typedef {ReturnType<typeof timeAxis>} TimeAxis */

// The slow tail of a latency is its high end, and that of a rate its low end.
/** @type {Headline[]} */
const HEADLINES = [
  { key: "ttft_ms", format: duration, tail: ["p95", "p99"] },
  { key: "itl_ms", format: duration, tail: ["p95", "p99"] },
  { key: "e2el_ms", format: duration, tail: ["p95", "p99"] },
  { key: "tokens_per_second", format: rounded, tail: ["p5", "p1"] },
];

/** @param {Snapshot} snapshot */
export function drawHeadlines({ feed }) {
  const axis = timeAxis(feed);
  for (const headline of HEADLINES) drawHeadline(headline, feed.summary, axis);
  drawThroughput(feed, axis);
}

/**
 * It grows with the history.
 * @param {Feed} feed
 */
function timeAxis({ summary, step_seconds }) {
  const oldest = summary.history[0]?.steps_ago ?? 0;
  const seconds = Math.ceil(((oldest + 1) * step_seconds) / SHORTEST_CHART_SECONDS) * SHORTEST_CHART_SECONDS;
  const width = (100 * step_seconds) / seconds;
  const label = `${seconds < 60 ? `${seconds} s` : `${seconds / 60} min`} ago`;
  return { width, label, middleOf: (/** @type {Point} */ point) => 100 - (point.steps_ago + 0.5) * width };
}

/** @type {(card: HTMLElement, axis: TimeAxis, peak: string) => void} */
function labelAxis(card, axis, peak) {
  find(".axis", card).replaceChildren(element("span", "", axis.label), element("span", "", peak));
}

/**
 * Splits points where a step has none, so that no line is drawn across a gap.
 * @param {Point[]} points
 */
function unbrokenRuns(points) {
  /** @type {Point[][]} */
  const runs = [];
  points.forEach((point, index) => {
    if (points[index - 1]?.steps_ago !== point.steps_ago + 1) runs.push([]);
    runs.at(-1)?.push(point);
  });
  return runs;
}

/** @type {(headline: Headline, summary: Overview, axis: TimeAxis) => void} */
function drawHeadline({ key, format, tail }, summary, axis) {
  const card = find(`#${key}`);
  const figures = summary[key];
  const [median, ...unit] = format(figures?.p50).split(" ");
  const caption = figures ? [...unit, "median"].join(" ") : "no samples";
  find(".figure", card).replaceChildren(median, element("small", "", ` ${caption}`));
  find(".tail", card).replaceChildren(
    ...tail.map((name) => element("span", "", `${name} `, element("b", "", format(figures?.[name])))),
  );

  /** @type {(point: Point, name: keyof Percentiles) => number} */
  const at = (point, name) => point[key]?.[name] ?? 0;
  const points = summary.history.filter((point) => point[key]);
  const peak = Math.max(0, ...points.flatMap((point) => [at(point, "p50"), at(point, tail[0])]));
  /** @type {(run: Point[], name: keyof Percentiles) => string[]} */
  const trace = (run, name) => run.map((point) => `${axis.middleOf(point)},${100 - (100 * at(point, name)) / peak}`);
  const runs = unbrokenRuns(points);
  const bands = runs.map((run) => `M${[...trace(run, "p50"), ...trace(run, tail[0]).reverse()].join(" ")}Z`);
  find(".band", card).setAttribute("d", bands.join(""));
  // `h0` gives a lone point a dot.
  find(".line", card).setAttribute("d", runs.map((run) => `M${trace(run, "p50").join(" ")}h0`).join(""));
  labelAxis(card, axis, peak ? `peak ${format(peak)}` : "");
}

/**
 * A bar has the tokens of the requests that finished in its step, whenever they were made. So it is no rate.
 * @type {(feed: Feed, axis: TimeAxis) => void}
 */
function drawThroughput({ summary, step_seconds }, axis) {
  const card = find("#system");
  const { output_tokens, period_ms, system_tokens_per_second } = summary;
  find(".figure", card).replaceChildren(rounded(system_tokens_per_second), element("small", "", " tokens/s"));
  find(".tail", card).textContent =
    output_tokens === null ? "no counts" : `${counted(output_tokens, "token")} in ${duration(period_ms)}`;

  const peak = Math.max(0, ...summary.history.map((point) => point.output_tokens ?? 0));
  const width = axis.width * 0.8;
  const bar = (/** @type {Point} */ point) =>
    point.output_tokens
      ? `M${axis.middleOf(point) - width / 2},100v${(-100 * point.output_tokens) / peak}h${width}V100Z`
      : "";
  find(".bars", card).setAttribute(
    "d",
    summary.history
      .filter((point) => point.steps_ago > 0)
      .map(bar)
      .join(""),
  );
  find(".filling", card).setAttribute(
    "d",
    summary.history
      .filter((point) => point.steps_ago === 0)
      .map(bar)
      .join(""),
  );
  labelAxis(card, axis, peak ? `peak ${count(peak)} in ${step_seconds} s` : "");
}
