// Polls page.json and draws it. Text reaches the page only as text nodes, never as markup.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const SHORTEST_CHART_SECONDS = 30;
const UNKNOWN = "–";

const find = (selector, root = document) => root.querySelector(selector);
const copyOf = (template) => find(template).content.firstElementChild.cloneNode(true);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Numbers. Null is unknown, and is never shown as zero.

const count = (value) => value?.toLocaleString("en-US") ?? UNKNOWN;
const rounded = (value) => value?.toLocaleString("en-US", { maximumSignificantDigits: 3 }) ?? UNKNOWN;

function durationParts(ms) {
  if (ms == null) return [UNKNOWN, ""];
  if (ms < 999.5) return [rounded(ms), "ms"];
  return ms < 600_000 ? [rounded(ms / 1000), "s"] : [rounded(ms / 60_000), "min"];
}

const duration = (ms) => durationParts(ms).join(" ").trim();
const rateParts = (rate) => [rounded(rate), ""];

function tone(outcome) {
  if (outcome === "completed") return "good";
  return ["empty", "cancelled", "unmeasured"].includes(outcome) ? "neutral" : "bad";
}

// Charts. Both axes run from 0 to 100, and the time axis grows with the history.

function timeAxis({ summary, step_seconds }) {
  const oldest = summary.history[0]?.steps_ago ?? 0;
  const seconds = Math.ceil(((oldest + 1) * step_seconds) / SHORTEST_CHART_SECONDS) * SHORTEST_CHART_SECONDS;
  const width = (100 * step_seconds) / seconds;
  const label = `${seconds < 60 ? `${seconds} s` : `${seconds / 60} min`} ago`;
  return { width, label, middleOf: (point) => 100 - (point.steps_ago + 0.5) * width };
}

function labelAxis(card, axis, peak) {
  const [left, right] = find(".axis", card).children;
  left.textContent = axis.label;
  right.textContent = peak ? `peak ${peak}` : "";
}

// Splits points where a step has none, so that no line is drawn across a gap.
function unbrokenRuns(points) {
  const runs = [];
  points.forEach((point, index) => {
    if (points[index - 1]?.steps_ago !== point.steps_ago + 1) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

// The slow tail of a latency is its high end, and that of a rate its low end.
const LATENCY = { parts: durationParts, tail: ["p95", "p99"] };
const RATE = { parts: rateParts, tail: ["p5", "p1"] };
const HEADLINES = [
  { key: "ttft_ms", title: "TTFT", meaning: "time to first token", colour: "wait", ...LATENCY },
  { key: "itl_ms", title: "ITL", meaning: "inter-token latency", colour: "output", ...LATENCY },
  { key: "e2el_ms", title: "E2EL", meaning: "end-to-end latency", colour: "output", ...LATENCY },
  { key: "tokens_per_second", title: "Tokens/s", meaning: "for one user", colour: "good", ...RATE },
];

function addHeadline({ key, title, meaning, colour, tail }) {
  const card = copyOf("#headline");
  card.id = key;
  card.classList.add(colour);
  card.title = `The line is the median, and the band reaches to ${tail[0]}.`;
  find("h2 span", card).textContent = title;
  find("h2 small", card).textContent = meaning;
  find("#headlines").append(card);
}

function drawHeadline({ key, parts, tail }, summary, axis) {
  const card = find(`#${key}`);
  const figures = summary[key];
  const text = (value) => parts(value).join(" ").trim();
  const [median, unit] = parts(figures?.p50);
  find(".figure", card).replaceChildren(median, element("small", "", figures ? ` ${unit} median` : " no samples"));
  find(".tail", card).replaceChildren(
    ...tail.map((name) => element("span", "", `${name} `, element("b", "", text(figures?.[name])))),
  );

  const points = summary.history.filter((point) => point[key]);
  const peak = Math.max(0, ...points.flatMap((point) => [point[key].p50, point[key][tail[0]]]));
  const trace = (run, name) => run.map((point) => `${axis.middleOf(point)},${100 - (100 * point[key][name]) / peak}`);
  const runs = unbrokenRuns(points);
  const bands = runs.map((run) => `M${[...trace(run, "p50"), ...trace(run, tail[0]).reverse()].join(" ")}Z`);
  find(".band", card).setAttribute("d", bands.join(""));
  // `h0` gives a lone point a dot.
  find(".line", card).setAttribute("d", runs.map((run) => `M${trace(run, "p50").join(" ")}h0`).join(""));
  labelAxis(card, axis, peak && text(peak));
}

function drawSystem({ summary, step_seconds }, axis) {
  const card = find("#system");
  const rate = summary.system_tokens_per_second;
  find(".figure", card).replaceChildren(rounded(rate), element("small", "", " output tokens/s"));

  const points = summary.history.filter((point) => point.output_tokens);
  const peak = Math.max(0, ...points.map((point) => point.output_tokens));
  const width = axis.width * 0.8;
  const bar = (point) =>
    `M${axis.middleOf(point) - width / 2},100v${(-100 * point.output_tokens) / peak}h${width}V100Z`;
  const bars = (wanted) => points.filter(wanted).map(bar).join("");
  find(".bars", card).setAttribute("d", bars((point) => point.steps_ago > 0));
  find(".filling", card).setAttribute("d", bars((point) => point.steps_ago === 0));
  labelAxis(card, axis, peak && `${rounded(peak / step_seconds)}, counted as requests finish`);

  const { uncounted } = summary;
  find("#uncounted").hidden = uncounted === 0;
  find("#uncounted b").textContent = `${count(uncounted)} of ${count(summary.requests)} requests had`;
}

function drawOpen(open) {
  for (const key of ["waiting", "generating", "stalled"]) find(`#${key}`).textContent = count(open[key]);
  find("#open").classList.toggle("bad", open.stalled > 0);
  document.title = open.stalled > 0 ? `${count(open.stalled)} stalled · streamgauge` : "streamgauge";

  const line = (name, what, ms) =>
    element("li", "", element("bdi", "", name), element("span", "", what, element("b", "", duration(ms))));
  const stalls = open.longest_stalls.map((stall) =>
    line(stall.model, stall.generating ? "silent for " : "waiting for ", stall.silence_ms),
  );
  find("#silences").replaceChildren(...(stalls.length ? stalls : [line("longest silence", "", open.longest_silence_ms)]));
}

function drawOutcomes({ outcomes, requests }) {
  const sorted = Object.entries(outcomes).sort(([, a], [, b]) => b - a);
  find("#outcomes h2 small").textContent = `${count(requests)} ${requests === 1 ? "request" : "requests"}`;
  const share = ([outcome, number]) => {
    const part = element("i", tone(outcome));
    part.style.flexGrow = number;
    return part;
  };
  const line = ([outcome, number]) => {
    const percent = element("small", "", `${((100 * number) / requests).toFixed(1)}%`);
    return element("li", tone(outcome), outcome, element("b", "", count(number)), percent);
  };
  find("#outcomes .stack").replaceChildren(...sorted.map(share));
  find("#outcomes ul").replaceChildren(...sorted.map(line));
}

const WORKLOAD_NAMES = {
  pooling: "Embeddings, rerank, classify",
  transcription: "Transcription",
  speech: "Speech",
  prefill_leg: "Prefill legs",
};

function workloadRow([name, { requests, outcomes, ttft_ms, e2el_ms, input_tokens_per_second }]) {
  const failures = Object.entries(outcomes).filter(([outcome]) => tone(outcome) === "bad");
  const failed = failures.reduce((sum, [, number]) => sum + number, 0);
  const figures = [...[ttft_ms?.p50, e2el_ms?.p50, e2el_ms?.p95].map(duration), rounded(input_tokens_per_second)];
  return element(
    "tr",
    "",
    element("th", "", WORKLOAD_NAMES[name]),
    element("td", "", count(requests)),
    element("td", failed > 0 ? "bad" : "", count(failed)),
    ...figures.map((text) => element("td", "", text)),
  );
}

function drawWorkloads({ workloads }) {
  const lines = Object.entries(workloads).map(workloadRow);
  find("#workloads").hidden = lines.length === 0;
  find("#workloads tbody").replaceChildren(...lines);
}

// The waterfall. Every bar starts at its own request's arrival.

function spansOf({ stream, ttft_ms, last_output_ms, duration_ms, server }) {
  const observed = [
    [stream ? "wait" : "whole", 0, ttft_ms ?? duration_ms],
    ["output", ttft_ms, last_output_ms],
    ["rest", ttft_ms === null ? null : last_output_ms, duration_ms],
  ];
  const reported = [
    ["queue", 0, server?.queue_ms],
    ["prefill", server?.queue_ms ?? 0, server?.ttft_ms],
    ["decode", server?.ttft_ms, server?.e2el_ms],
  ];
  // A span is drawn at least 2px wide, which would overstate a negligible one.
  const matters = ([kind, from, to]) => !["rest", "queue"].includes(kind) || to - from > duration_ms / 100;
  return [...observed, ...reported].filter(([, from, to]) => from != null && to != null).filter(matters);
}

function drawSpan([kind, from, to]) {
  const span = element("i", kind);
  span.style.setProperty("--from", from);
  span.style.setProperty("--to", to);
  return span;
}

function detailsOf(record) {
  const { server } = record;
  const residual = record.ttft_ms != null && server?.ttft_ms != null ? Math.max(0, record.ttft_ms - server.ttft_ms) : null;
  const facts = [
    ["Model", record.model ?? "unknown", "wide"],
    ["API", `${record.api}, ${record.stream ? "streamed" : "unstreamed"}`],
    ["Status", [record.status, record.finish_reason].filter(Boolean).join(", ") || UNKNOWN],
    ["Headers", duration(record.headers_ms)],
    ["ITL", duration(record.itl_ms)],
    ["Longest gap", duration(record.longest_gap_ms)],
    ["Open for", duration(record.duration_ms)],
    ["Held up by the client", duration(record.client_wait_ms)],
    ["Held up by the proxy", duration(record.added_delay_ms)],
    ["Tokens in, out", `${count(record.input_tokens)}, ${count(record.output_tokens)}`],
    ["Tokens/s", rounded(record.tokens_per_second)],
    ["Open at arrival", count(record.concurrency)],
    ["Server's queue", duration(server?.queue_ms)],
    ["Server's TTFT", duration(server?.ttft_ms)],
    ["TTFT beyond the server's", duration(residual)],
    ["Server's ITL", duration(server?.itl_ms)],
    ["Trace id", record.trace_id ?? UNKNOWN, "wide"],
    ["Response id", record.response_id ?? UNKNOWN, "wide"],
  ];
  return facts.map(([name, value, width]) => element("div", width, element("dt", "", name), element("dd", "", value)));
}

function newRow(record) {
  const row = copyOf("#request");
  const texts = {
    ".time": new Date(record.started_at).toLocaleTimeString("en-GB"),
    ".name bdi": record.model ?? "unknown",
    ".name small": record.prefill_only ? `${record.api}, prefill leg` : record.api,
    ".ttft": duration(record.ttft_ms),
    ".e2el": duration(record.e2el_ms),
    ".tokens": count(record.output_tokens),
    ".outcome": record.outcome,
  };
  for (const [selector, text] of Object.entries(texts)) find(selector, row).textContent = text;
  find(".outcome", row).classList.add(tone(record.outcome));
  find(".track", row).append(...spansOf(record).map(drawSpan));
  find("dl", row).append(...detailsOf(record));
  return row;
}

// Four round ticks that hold nine requests in ten, so that one long request doesn't flatten the rest.
function tickFor(records) {
  const durations = records.map((record) => record.duration_ms).sort((a, b) => a - b);
  const least = Math.max(1, (durations[Math.ceil(durations.length * 0.9) - 1] ?? 0) / 4);
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 1.5, 2, 3, 5, 7.5, 10].find((digits) => digits * decade >= least);
}

let rows = new Map();

function drawWaterfall(records) {
  const list = find("#requests");
  const held = find("details[open]", list) !== null;
  find("#waterfall h2 small").textContent = held ? "held still while a row is open" : "select one for details";
  if (held) return;

  const tick = tickFor(records);
  const ticks = [0, 1, 2, 3, 4].map((n) => element("span", "", n ? duration(n * tick) : "0"));
  find(".ticks").replaceChildren(...ticks);
  list.style.setProperty("--scale", 4 * tick);

  // Rows that stay are left in place, so that they keep the keyboard's focus.
  const previous = rows;
  rows = new Map();
  for (const record of records.toReversed()) {
    const key = `${record.started_at} ${record.duration_ms} ${record.concurrency}`;
    const row = previous.get(key) ?? rows.get(key) ?? list.insertBefore(newRow(record), list.firstChild);
    find(".track", row).classList.toggle("longer", record.duration_ms > 4 * tick);
    rows.set(key, row);
  }
  for (const [key, row] of previous) if (!rows.has(key)) row.remove();
}

function draw(feed) {
  const empty = feed.latest.length + feed.open.waiting + feed.open.generating === 0;
  find("#empty").hidden = !empty;
  find("#board").hidden = empty;
  const axis = timeAxis(feed);
  for (const headline of HEADLINES) drawHeadline(headline, feed.summary, axis);
  drawSystem(feed, axis);
  drawOpen(feed.open);
  drawOutcomes(feed.summary);
  drawWorkloads(feed.summary);
  drawWaterfall(feed.latest);
}

// Polling.

let paused = false;

function showStatus(text, className) {
  const status = find("#status");
  // A screen reader announces every write.
  if (status.textContent !== text) Object.assign(status, { textContent: text, className });
}

async function fetchFeed() {
  try {
    const response = await fetch("page.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  if (paused || document.hidden) return;
  const feed = await fetchFeed();
  if (paused) return;
  find("#offline").hidden = feed !== null;
  showStatus(feed ? "Live" : "Offline", feed ? "good" : "bad");
  if (feed) draw(feed);
}

function poll() {
  refresh().finally(() => setTimeout(poll, POLL_MS));
}

find("#pause").addEventListener("click", ({ currentTarget }) => {
  paused = !paused;
  currentTarget.textContent = paused ? "Resume" : "Pause";
  showStatus(paused ? "Paused" : "Live", paused ? "neutral" : "good");
});

HEADLINES.forEach(addHeadline);
poll();
