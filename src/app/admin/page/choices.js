// What the reader has chosen to see.

export const choices = {
  /** @type {Grouping} */
  grouping: null,
  /** @type {Map<Grouping, string>} */
  values: new Map(),
  /** An outcome, "failed", "interrupted", "missed", or empty for all. */
  outcome: "",
  search: "",
  spanMs: 30_000,
  allGroups: false,
  /** @type {Sort} */
  groupSort: { title: "Requests", descending: true },
  /** @type {Sort} */
  requestSort: { title: "Started", descending: true },
};

/** @param {Partial<typeof choices>} changes */
export function choose(changes) {
  Object.assign(choices, changes);
  document.dispatchEvent(new Event("choice"));
}

/** @type {(grouping: Grouping, value: string) => void} */
export function toggleValue(grouping, value) {
  const values = new Map(choices.values);
  if (values.get(grouping) === value) values.delete(grouping);
  else values.set(grouping, value);
  choose({ values });
}

let hasPreferredLabel = false;

/**
 * An operator who has set a label wants to see by it. A restart may take a label away, and what was chosen with it.
 * @param {string[]} labels
 */
export function followLabels(labels) {
  const isGone = (/** @type {Grouping} */ grouping) => grouping !== null && !labels.includes(grouping);
  choices.values = new Map([...choices.values].filter(([grouping]) => !isGone(grouping)));
  if (!hasPreferredLabel || isGone(choices.grouping)) {
    choices.grouping = labels[0] ?? null;
    hasPreferredLabel = labels.length > 0;
  }
}

/** @type {(entry: Entry, grouping: Grouping) => string} */
export const valueOf = (entry, grouping) => (grouping === null ? entry.model : entry.labels[grouping]) ?? "unknown";

/** @param {Entry} entry */
export function isChosen(entry) {
  const ids = [entry.id, entry.trace_id, entry.response_id, entry.conversation];
  const texts = [entry.model, entry.api, ...ids, ...Object.values(entry.labels)];
  const search = choices.search.trim().toLowerCase();
  return (
    hasChosenOutcome(entry) &&
    [...choices.values].every(([grouping, value]) => valueOf(entry, grouping) === value) &&
    texts.some((text) => text?.toLowerCase().includes(search))
  );
}

/** @param {Entry} entry */
function hasChosenOutcome(entry) {
  if (choices.outcome === "failed") return Boolean(entry.failed);
  if (choices.outcome === "missed") return Boolean(entry.cache_miss);
  if (choices.outcome === "interrupted") return Boolean(entry.interrupted_ms || entry.interrupted_others_ms);
  return choices.outcome === "" || choices.outcome === entry.outcome;
}
