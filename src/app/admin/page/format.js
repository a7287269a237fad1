// Values as text. Null is unknown, and is never shown as zero.

/** @typedef {(value: Known | undefined) => string} Format */

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en-US");
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** @type {Format} */
export const count = (value) => (value == null ? UNKNOWN : WHOLE.format(value));

/** @type {Format} */
export const rounded = (value) => (value == null ? UNKNOWN : THREE_DIGITS.format(value));

/** @type {Format} */
export const percent = (share) => (share == null ? UNKNOWN : `${(100 * share).toFixed(1)}%`);

/** @type {Format} */
export function duration(ms) {
  if (ms == null) return UNKNOWN;
  if (ms < 999.5) return `${rounded(ms)} ms`;
  if (ms < 300_000) return `${rounded(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

/** @param {number} size */
export function bytes(size) {
  if (size < 999.5) return counted(size, "byte");
  return size < 999_500 ? `${rounded(size / 1e3)} kB` : `${rounded(size / 1e6)} MB`;
}

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * A client may choose a name that shows as nothing.
 * @param {string} name
 */
export const visible = (name) => (/^[\s\p{C}]*$/u.test(name) ? "(blank)" : name);

/** @param {number} epochMs */
export const clockTime = (epochMs) => CLOCK.format(epochMs);
