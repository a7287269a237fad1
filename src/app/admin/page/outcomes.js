// What each outcome means.

/** @type {Record<string, string>} */
export const MEANINGS = {
  open: "It has not ended yet.",
  completed: "The reply had output, and ended as it should.",
  empty: "The reply ended as it should, but had no output.",
  cancelled: "The client left first, or stalled.",
  incomplete: "The reply ended before the server said that it was done.",
  stream_error: "The server answered 200, and then reported an error.",
  malformed: "The reply broke its API's format.",
  http_error: "The answer had an error status.",
  upstream_error: "No answer came from the server, or it broke off.",
  timeout: "A deadline passed.",
  unmeasured: "The reply was passed on, but could not be measured.",
};

/** @param {string} outcome */
export function tone(outcome) {
  if (outcome === "completed") return "good";
  return ["open", "empty", "cancelled", "unmeasured"].includes(outcome) ? "neutral" : "bad";
}
