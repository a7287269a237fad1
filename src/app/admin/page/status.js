// The state in the header and the tab's title, and the notices that go with it.

import { find, setText } from "./dom.js";
import { count } from "./format.js";

/** @type {(text: string, tone: string) => void} */
export function showStatus(text, tone) {
  setText(find("#status"), text);
  find("#status").className = `outcome ${tone}`;
}

/** @param {Feed | undefined} feed Undefined if the proxy did not answer. */
export function showHealth(feed) {
  find("#offline").hidden = feed !== undefined;
  find("#hung").hidden = !feed?.hung;
  find("#draining").hidden = !feed?.draining;
  const [text, tone] = healthOf(feed);
  showStatus(text, tone);
  document.title = tone === "good" ? "streamgauge" : `${text} · streamgauge`;
}

/** @param {Feed | undefined} feed */
function healthOf(feed) {
  if (!feed) return ["Offline", "bad"];
  if (feed.draining) return ["Draining", "wait"];
  if (feed.hung) return ["Engine hung", "bad"];
  return feed.open.stalled > 0 ? [`${count(feed.open.stalled)} stalled`, "bad"] : ["Live", "good"];
}
