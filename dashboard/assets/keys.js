// The keyboard. The graph and the table are one Tab stop each, and the arrow keys move within them.

/** @import {Component} from "./types.js" */

/** @type {HTMLElement | undefined} where Escape leads back to */
let origin;

/**
 * The attributes of a button that chooses a component.
 * @type {(c: Component, selected: boolean) => Record<string, string | number | boolean>}
 */
export const chooser = (c, selected) => ({ type: "button", "data-component": c.name, "aria-pressed": selected, tabindex: selected ? 0 : -1 });

/** @param {KeyboardEvent} event */
export function steer(event) {
  const from = event.target;
  if (!(from instanceof HTMLElement) || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && from.closest("#tasks-card")) return origin?.focus();
  if (!from.matches("[data-component]")) return;
  const all = [...(from.closest(".card")?.querySelectorAll("[data-component]") ?? [])];
  const i = all.indexOf(from);
  /** @type {Record<string, number>} */
  const moves = { ArrowDown: i + 1, ArrowUp: i - 1, Home: 0, End: all.length - 1 };
  // In the table these scroll.
  if (from.closest("#graph")) Object.assign(moves, { ArrowRight: i + 1, ArrowLeft: i - 1 });
  if (!(event.key in moves)) return;
  event.preventDefault();
  const to = all[moves[event.key]];
  if (to instanceof HTMLElement) to.focus();
}

/**
 * Brings a card into view. If the page has to move for that, the focus goes along.
 * @param {HTMLElement} card
 * @param {HTMLElement} from the button that was pressed
 */
export function reveal(card, from) {
  const before = scrollY;
  card.scrollIntoView({ block: "nearest" });
  if (scrollY === before) return;
  origin = from;
  card.focus({ preventScroll: true });
}
