// Builds and finds elements. Text reaches the page only as text nodes, never as markup.

import { visible } from "./format.js";

/** @type {(selector: string, root?: ParentNode) => HTMLElement} */
export const find = (selector, root = document) => /** @type {HTMLElement} */ (root.querySelector(selector));

/** @type {(selector: string) => HTMLInputElement | HTMLSelectElement} */
export const field = (selector) => /** @type {HTMLInputElement} */ (find(selector));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/**
 * A client's text, whose direction must not spill into ours.
 * @param {string} text
 */
export const foreign = (text) => element("bdi", "", visible(text));

/**
 * The key tells which button takes this one's place, and its focus, at the next drawing.
 * @type {(key: string, action: () => void, ...children: (Node | string)[]) => HTMLElement}
 */
export function button(key, action, ...children) {
  const node = element("button", "", ...children);
  node.dataset.key = key;
  node.addEventListener("click", action);
  return node;
}

/** @type {(node: HTMLElement, variables: Record<string, number>) => HTMLElement} */
export function withVariables(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, `${value}`);
  return node;
}

/**
 * A screen reader announces every write to a status or an alert, so this writes only a change.
 * @type {(node: HTMLElement, text: string) => void}
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
