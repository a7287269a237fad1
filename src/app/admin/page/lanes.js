// Gives each request of a timeline a lane, so that none overlap. The lanes of one group's value form a band.

const MAX_BANDS = 6;
const MAX_LANES = 36;

/** @typedef {{ name: string | null, lanes: Entry[][] }} Band A null name is for all the values without a band. */

/**
 * The entries are placed in their order, and those for which no lane is left are dropped. One that `earlier` has
 * keeps its lane, so that it does not jump about as the timeline moves on.
 * @type {(entries: Entry[], valueOf: (entry: Entry) => string, earlier: Band[]) => Band[]}
 */
export function layOut(entries, valueOf, earlier) {
  const values = [...new Set(entries.map(valueOf))];
  const names = values.length > MAX_BANDS ? [...values.slice(0, MAX_BANDS - 1).sort(), null] : values.sort();
  const bandOf = (/** @type {Entry} */ entry) => (names.includes(valueOf(entry)) ? valueOf(entry) : null);
  return names.map((name) => {
    const members = entries.filter((entry) => bandOf(entry) === name);
    const earlierLanes = earlier.find((band) => band.name === name)?.lanes ?? [];
    return { name, lanes: pack(members, earlierLanes, Math.floor(MAX_LANES / names.length)) };
  });
}

/** @type {(entries: Entry[], earlier: Entry[][], limit: number) => Entry[][]} */
function pack(entries, earlier, limit) {
  const earlierLane = new Map(earlier.flatMap((lane, index) => lane.map(({ id }) => [id, index])));
  /** @type {Entry[][]} */
  const lanes = Array.from({ length: limit }, () => []);
  const known = entries.filter(({ id }) => earlierLane.has(id));
  for (const entry of [...known, ...entries.filter(({ id }) => !earlierLane.has(id))]) {
    const hasRoom = (/** @type {Entry[] | undefined} */ lane) => lane?.every((other) => !overlap(entry, other));
    [lanes[earlierLane.get(entry.id) ?? 0], ...lanes].find(hasRoom)?.push(entry);
  }
  return lanes.filter((lane) => lane.length > 0);
}

/** @type {(a: Entry, b: Entry) => boolean} */
const overlap = (a, b) => a.start < b.start + b.duration_ms && b.start < a.start + a.duration_ms;
