// All markup is built here, from nodes. A string can only ever become text.

/** @typedef {Node | string | false} Child false leaves a child out */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @param {string} tag a name, and then any classes, each after a dot
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {Element}
 */
export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = ["svg", "path"].includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) setAttribute(element, key, String(value));
  element.append(...children.filter((child) => child !== false));
  return element;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content policy refuses the style attribute, but not the property.
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Gives parent these children, changing only what differs, so that focus,
 * scrolling and selected text outlast an update.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const wanted = children.filter((child) => child !== false).map((child) => (typeof child === "string" ? new Text(child) : child));
  const present = [...parent.childNodes];
  wanted.forEach((next, i) => {
    const old = present[i];
    if (!old) {
      parent.append(next);
    } else if (old instanceof Element && next instanceof Element && old.tagName === next.tagName) {
      for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
      render(old, ...next.childNodes);
    } else if (!old.isEqualNode(next)) {
      old.replaceWith(next);
    }
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
export function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * A bar, for the eye only: its figure stands beside it.
 * @param {number} share from 0 to 1
 * @param {boolean} high
 * @returns {Element}
 */
export function meter(share, high = false) {
  return el(high ? "span.meter.high" : "span.meter", {}, el("span", { style: `width: ${Math.round(100 * share)}%` }));
}

/**
 * @param {string[]} headings
 * @param {Element[]} rows
 * @returns {Element}
 */
export function table(headings, rows) {
  const head = el("tr", {}, ...headings.map((text) => el("th", { scope: "col" }, text)));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, ...rows));
}

/**
 * @param {Child[]} children
 * @returns {Element}
 */
export function cell(...children) {
  return el("td", {}, ...children);
}

/**
 * A name that is never cut short, and breaks after its separators where it has to.
 * @param {string} text
 * @returns {Child[]}
 */
export function breakable(text) {
  return text.split(/(?<=[_./])/).flatMap((piece, i) => (i ? [el("wbr"), piece] : [piece]));
}

/**
 * A list of labelled figures.
 * @param {([string, ...Child[]] | false)[]} pairs
 * @returns {Element}
 */
export function facts(...pairs) {
  return el("dl.facts", {}, ...pairs.map((pair) => pair && el("div", {}, el("dt", {}, pair[0]), el("dd", {}, ...pair.slice(1)))));
}

/**
 * @param {string} text
 * @returns {Element}
 */
export function empty(text) {
  return el("p.empty", {}, text);
}
