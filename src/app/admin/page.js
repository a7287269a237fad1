// Polls page.json and draws it.

import { drawCache } from "./page/cache.js";
import { choices, choose, followLabels } from "./page/choices.js";
import { detailsAreOpen, followDetails, showDetails } from "./page/details.js";
import { element, field, find } from "./page/dom.js";
import { fetchSnapshot } from "./page/feed.js";
import { drawFindings } from "./page/findings.js";
import { drawGroups } from "./page/groups.js";
import { drawHeadlines } from "./page/headlines.js";
import { drawNotices } from "./page/notices.js";
import { drawOpen } from "./page/open.js";
import { MEANINGS } from "./page/outcomes.js";
import { drawRequests } from "./page/requests.js";
import { showHealth, showStatus } from "./page/status.js";
import { isHeld, steadily } from "./page/steady.js";
import { drawTimeline } from "./page/timeline.js";
import { drawOutcomes, drawWorkloads } from "./page/totals.js";

const POLL_MS = 1000;

/**
 * The parts with something to click. Each stands still while it is in use.
 * @type {[selector: string, draw: (snapshot: Snapshot) => void][]}
 */
const REGIONS = [
  ["#findings", drawFindings],
  ["#timeline .timeline", drawLatestSeconds],
  ["#groups", drawGroups],
  ["#cache", drawCache],
  ["#outcomes", drawOutcomes],
  ["#requests", drawRequests],
];

/** @type {Snapshot | null} */
let shown = null;
let paused = false;

/** @param {Snapshot} snapshot */
function drawLatestSeconds(snapshot) {
  const to = snapshot.feed.now_ms;
  const onSelect = (/** @type {Entry} */ entry) => showDetails(entry, snapshot);
  drawTimeline(find("#timeline .timeline"), snapshot, { from: to - choices.spanMs, to, onSelect });
}

/** @type {(snapshot: Snapshot, mayHold: boolean) => void} */
function draw(snapshot, mayHold) {
  shown = snapshot;
  steadily(() => {
    drawNotices(snapshot);
    drawHeadlines(snapshot);
    drawWorkloads(snapshot);
    followDetails(snapshot);
    // The focus goes back to the button that opened the dialog, so that button must still be there.
    const isInUse = (/** @type {HTMLElement} */ region) => mayHold && (detailsAreOpen() || isHeld(region));
    drawOpen(snapshot, isInUse(find("#open")));
    for (const [selector, drawRegion] of REGIONS) {
      const region = find(selector);
      const held = isInUse(region);
      region.classList.toggle("held", held);
      if (!held) drawRegion(snapshot);
    }
  });
}

async function refresh() {
  if (paused || document.hidden) return;
  const snapshot = await fetchSnapshot();
  if (paused) return;
  showHealth(snapshot?.feed);
  if (!snapshot) return;
  followLabels(Object.keys(snapshot.feed.groups.labels));
  draw(snapshot, shown !== null);
}

function poll() {
  refresh().finally(() => setTimeout(poll, POLL_MS));
}

find("#pause").addEventListener("click", () => {
  paused = !paused;
  find("#pause").textContent = paused ? "Resume" : "Pause";
  showStatus(paused ? "Paused" : "Connecting", "neutral");
});
field("#span").addEventListener("change", () => choose({ spanMs: Number(field("#span").value) }));
document.addEventListener("choice", () => shown && draw(shown, false));
for (const [outcome, meaning] of Object.entries(MEANINGS)) {
  find("#terms dl").append(element("dt", "", outcome), element("dd", "", meaning));
}

poll();
