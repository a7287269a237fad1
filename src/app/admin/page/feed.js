// Fetches page.json, and mirrors the records that the proxy keeps.

const TIMEOUT_MS = 5000;

/** @type {Map<string, Entry>} */
let kept = new Map();
let after = 0;

/**
 * Null if the proxy does not answer.
 * @returns {Promise<Snapshot | null>}
 */
export async function fetchSnapshot() {
  const feed = await fetchFeed();
  if (!feed) return null;
  for (const record of feed.kept.added) kept.set(record.id, { ...record, start: Date.parse(record.started_at) });
  const finished = feed.kept.ids.flatMap((id) => kept.get(id) ?? []);
  if (finished.length < feed.kept.ids.length && after > 0) {
    // The proxy has restarted, and numbers its records anew.
    after = 0;
    return fetchSnapshot();
  }
  kept = new Map(finished.map((entry) => [entry.id, entry]));
  after = feed.kept.last;

  const open = feed.open.requests.filter(({ id }) => !kept.has(id)).map((request) => entryOf(request, feed.now_ms));
  return { feed, entries: [...finished, ...open].sort((a, b) => a.start - b.start) };
}

/** @returns {Promise<Feed | null>} */
async function fetchFeed() {
  try {
    const response = await fetch(`page.json?after=${after}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** @type {(request: OpenEntry, now: number) => Entry} */
function entryOf(request, now) {
  return {
    ...request,
    outcome: "open",
    start: now - request.age_ms,
    duration_ms: request.age_ms,
    last_output_ms: request.generating ? request.age_ms - request.silence_ms : null,
  };
}
