// The counts of outcomes, and the workloads other than generation.

import { choices, choose } from "./choices.js";
import { button, element, find, withVariables } from "./dom.js";
import { count, counted, duration, percent, rounded } from "./format.js";
import { MEANINGS, tone } from "./outcomes.js";
import { drawTable } from "./table.js";

/** @param {Snapshot} snapshot */
export function drawOutcomes({ feed }) {
  const { outcomes, requests } = feed.summary;
  const counts = Object.entries(outcomes).sort(([, a], [, b]) => b - a);
  find("#outcomes h2 small").textContent = counted(requests, "request");
  find("#outcomes .stack").replaceChildren(
    ...counts.map(([outcome, share]) => withVariables(element("i", tone(outcome)), { share })),
  );
  find("#outcomes ul").replaceChildren(...counts.map(([outcome, number]) => outcomeLine(outcome, number, requests)));
}

/** @type {(outcome: string, number: number, requests: number) => HTMLElement} */
function outcomeLine(outcome, number, requests) {
  const isChosen = choices.outcome === outcome;
  const line = button(
    outcome,
    () => choose({ outcome: isChosen ? "" : outcome }),
    element("span", `outcome ${tone(outcome)}`, outcome),
    element("b", "", count(number)),
    element("small", "", percent(number / requests)),
  );
  line.title = MEANINGS[outcome];
  line.ariaPressed = `${isChosen}`;
  return element("li", "", line);
}

/** @type {Record<string, string>} */
const WORKLOAD_NAMES = {
  pooling: "Embeddings, rerank, classify",
  transcription: "Transcription",
  speech: "Speech",
  prefill_leg: "Prefill legs",
};

/** @type {Column<Workload & { name: string }>[]} */
const WORKLOAD_COLUMNS = [
  { title: "Workload", className: "name", cell: ({ name }) => WORKLOAD_NAMES[name] },
  { title: "Requests", cell: ({ requests }) => count(requests) },
  { title: "Failed", cell: ({ failed }) => element("span", failed ? "alarm" : "", count(failed)) },
  { title: "First output", cell: ({ ttft_ms }) => duration(ttft_ms?.p50) },
  { title: "E2EL", cell: ({ e2el_ms }) => duration(e2el_ms?.p50) },
  { title: "E2EL p95", cell: ({ e2el_ms }) => duration(e2el_ms?.p95) },
  { title: "Input tokens/s", cell: (workload) => rounded(workload.input_tokens_per_second) },
];

/** @param {Snapshot} snapshot */
export function drawWorkloads({ feed }) {
  const rows = Object.entries(feed.summary.workloads).map(([name, workload]) => ({ name, ...workload }));
  find("#workloads").hidden = rows.length === 0;
  drawTable(find("#workloads table"), WORKLOAD_COLUMNS, rows);
}
