// The table of figures for each model, or for each value of a label.

import { choices, choose, toggleValue } from "./choices.js";
import { button, element, find, foreign } from "./dom.js";
import { count, duration } from "./format.js";
import { drawTable, sorted } from "./table.js";

const FIRST_ROWS = 8;

/** @param {Feed} feed */
export function chosenGroups({ groups }) {
  return choices.grouping === null ? groups.models : (groups.labels[choices.grouping] ?? []);
}

/** @param {Snapshot} snapshot */
export function drawGroups({ feed }) {
  const groups = chosenGroups(feed);
  const columns = [nameColumn(), ...FIGURES];
  const rows = sorted(groups, columns, choices.groupSort).slice(0, choices.allGroups ? undefined : FIRST_ROWS);
  drawTable(find("#groups table"), columns, rows, {
    sort: choices.groupSort,
    onSort: (groupSort) => choose({ groupSort }),
  });
  find("#groupings").replaceChildren(...[null, ...Object.keys(feed.groups.labels)].map(groupingButton));

  const remark = find("#groups .remark");
  remark.replaceChildren();
  if (groups.length > FIRST_ROWS) {
    const text = choices.allGroups ? "Show fewer" : `Show all ${count(groups.length)}`;
    remark.append(
      button("all", () => choose({ allGroups: !choices.allGroups }), text),
      " ",
    );
  }
  if (rows.some((group) => group.sampled)) remark.append("≈ is estimated from a sample. ");
}

/** @param {Grouping} grouping */
function groupingButton(grouping) {
  const node = button(`by ${grouping}`, () => choose({ grouping }), grouping ?? "model");
  node.ariaPressed = `${grouping === choices.grouping}`;
  return node;
}

/** @returns {Column<Group>} */
export function nameColumn() {
  const { grouping, values } = choices;
  return {
    title: grouping ?? "model",
    className: "name",
    cell({ value }) {
      // No request has this name, so it can't be a filter.
      if (value === "other") return value;
      const node = button(`group ${value}`, () => toggleValue(grouping, value), foreign(value));
      node.ariaPressed = `${values.get(grouping) === value}`;
      return node;
    },
  };
}

/** @type {(title: string, key: "ttft_ms" | "itl_ms" | "e2el_ms", name: "p50" | "p95", className?: string) => Column<Group>} */
function latency(title, key, name, className) {
  const rank = (/** @type {Group} */ group) => group[key]?.[name];
  return {
    title,
    className,
    rank,
    cell: (group) => `${group.sampled && group[key] ? "≈" : ""}${duration(rank(group))}`,
  };
}

/** @type {(title: string, key: "interrupted_ms" | "interrupted_others_ms", hint: string) => Column<Group>} */
function interruption(title, key, hint) {
  return {
    title,
    className: "extra",
    hint,
    rank: (group) => group[key],
    cell: (group) => (group[key] === 0 ? "0" : duration(group[key])),
  };
}

/** @type {Column<Group>[]} */
const FIGURES = [
  { title: "Requests", rank: (group) => group.requests, cell: (group) => count(group.requests) },
  {
    title: "Failed",
    rank: (group) => group.failed,
    cell: ({ failed }) => element("span", failed ? "alarm" : "", count(failed)),
  },
  latency("TTFT", "ttft_ms", "p50"),
  latency("TTFT p95", "ttft_ms", "p95", "extra"),
  latency("ITL", "itl_ms", "p50"),
  latency("ITL p95", "itl_ms", "p95", "extra"),
  latency("E2EL", "e2el_ms", "p50"),
  interruption("Lost", "interrupted_ms", "What its streams lost to other requests' prompts"),
  interruption("Caused", "interrupted_others_ms", "What its prompts cost other streams"),
];
