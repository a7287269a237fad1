// Keeps what the reader is pointing at, or has the keyboard in, from moving away.

/** @type {Record<string, number>} */
const MOVES = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** @type {HTMLElement | null} */
let pointedAt = null;

/** @param {HTMLElement} region */
export function isHeld(region) {
  return region === pointedAt || region.querySelector("button:focus-visible") !== null;
}

/**
 * Runs a drawing, and then restores the focus, and the place on the screen of the region in use.
 * @param {() => void} draw
 */
export function steadily(draw) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const region = focused?.closest(".steady, dialog");
  const wasVisible = focused?.matches(":focus-visible");
  const top = pointedAt?.getBoundingClientRect().top;
  draw();
  if (pointedAt && top !== undefined) scrollBy(0, pointedAt.getBoundingClientRect().top - top);
  if (region && focused?.dataset.key && !focused.isConnected && wasVisible) {
    const buttons = [...region.querySelectorAll("button")];
    (buttons.find((next) => next.dataset.key === focused.dataset.key) ?? buttons[0])?.focus({ preventScroll: true });
  }
}

/**
 * Makes many buttons one stop for the Tab key. The arrow keys move among them.
 * @param {HTMLElement[]} buttons
 */
export function oneTabStop(buttons) {
  const stop = buttons.find((node) => node === document.activeElement) ?? buttons[0];
  buttons.forEach((node, index) => {
    node.tabIndex = node === stop ? 0 : -1;
    node.onkeydown = (event) => {
      const next = buttons[Math.min(Math.max(index + MOVES[event.key], 0), buttons.length - 1)];
      if (!next) return;
      event.preventDefault();
      node.tabIndex = -1;
      next.tabIndex = 0;
      next.focus();
    };
  });
}

for (const region of document.querySelectorAll(".steady")) {
  region.addEventListener("pointerenter", () => (pointedAt = /** @type {HTMLElement} */ (region)));
  region.addEventListener("pointerleave", () => (pointedAt = null));
}
