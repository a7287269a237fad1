// A table that is described by its columns, and sorted by one of them.

import { button, element } from "./dom.js";
import { oneTabStop } from "./steady.js";

/**
 * Unknown values come last in either direction.
 * @type {<Row>(rows: Row[], columns: Column<Row>[], sort: Sort) => Row[]}
 */
export function sorted(rows, columns, { title, descending }) {
  const rank = columns.find((column) => column.title === title)?.rank;
  if (!rank) return rows;
  return rows.toSorted((a, b) => {
    const [first, second] = [rank(a), rank(b)];
    if (first == null || second == null) return Number(first == null) - Number(second == null);
    return descending ? second - first : first - second;
  });
}

/** @typedef {{ sort: Sort, onSort: (sort: Sort) => void }} Sorting */

/** @type {<Row>(table: HTMLElement, columns: Column<Row>[], rows: Row[], sorting?: Sorting) => void} */
export function drawTable(table, columns, rows, sorting) {
  const lines = rows.map((row) =>
    element("tr", "", ...columns.map((column) => element("td", column.className ?? "", column.cell(row)))),
  );
  const head = element("tr", "", ...columns.map((column) => heading(column, sorting)));
  table.replaceChildren(element("thead", "", head), element("tbody", "", ...lines));
  oneTabStop(lines.flatMap((line) => line.querySelector("button") ?? []));
}

/** @type {<Row>(column: Column<Row>, sorting?: Sorting) => HTMLElement} */
function heading({ title, rank, className, hint }, sorting) {
  const cell = element("th", className ?? "", title);
  if (hint) cell.title = hint;
  if (!sorting || !rank) return cell;

  const { sort, onSort } = sorting;
  const isSorted = sort.title === title;
  if (isSorted) cell.ariaSort = sort.descending ? "descending" : "ascending";
  cell.replaceChildren(button(title, () => onSort({ title, descending: !isSorted || !sort.descending }), title));
  return cell;
}
