// The topology as a list with rails beside it, like the history of a repository. It
// has a row for each component, so it fits any width, and shows every name whole.

import { breakable, el, meter } from "./dom.js";
import { chooser } from "./keys.js";
import { percent, perSecond } from "./text.js";
import { isSpout, kindOf } from "./view.js";

/** @import {Component, Edge} from "./types.js" */
/** @import {View} from "./view.js" */

/**
 * @typedef {object} Row
 * @property {Component} component
 * @property {Edge[]} inputs
 * @property {number} rail the component's own
 * @property {number[]} joining the rails that bring its input
 * @property {number[]} passing those that go on past it
 * @property {boolean} emits
 */

const RAIL_WIDTH = 14;
const WIDEST = 98;

/**
 * Puts each component after its sources, and follows a branch as far as it can before the next.
 * @param {Component[]} components
 * @param {Edge[]} edges
 * @returns {Component[]}
 */
function inOrder(components, edges) {
  /** @type {Map<string, Component>} */
  const placed = new Map();
  /** @param {Component} c */
  function visit(c) {
    if (placed.has(c.name) || edges.some((e) => e.to === c.name && !placed.has(e.from))) return;
    placed.set(c.name, c);
    components.filter((next) => edges.some((e) => e.from === c.name && e.to === next.name)).forEach(visit);
  }
  components.forEach(visit);
  return [...new Set([...placed.values(), ...components])];
}

/**
 * A component keeps its rail until the last of its subscribers.
 * @param {Component[]} components
 * @param {Edge[]} edges
 * @returns {Row[]}
 */
function layRails(components, edges) {
  /** @type {(string | undefined)[]} */
  let rails = [];
  let left = edges;
  return inOrder(components, edges).map((component) => {
    const inputs = left.filter((e) => e.to === component.name);
    left = left.filter((e) => e.to !== component.name);
    const joining = [...new Set(inputs.map((e) => rails.indexOf(e.from)))].filter((rail) => rail >= 0);
    rails = rails.map((name) => (left.some((e) => e.from === name) ? name : undefined));
    const passing = rails.flatMap((name, rail) => (name === undefined ? [] : [rail]));
    const rail = [...rails, undefined].indexOf(undefined);
    const emits = left.some((e) => e.from === component.name);
    if (emits) rails[rail] = component.name;
    return { component, inputs, rail, joining, passing, emits };
  });
}

/**
 * @param {Row} row
 * @param {number} rails
 * @returns {Element}
 */
function track({ rail, joining, passing, emits }, rails) {
  const lines = [...passing.map((x) => `M${x},0V2`), ...joining.map((x) => `M${x},0Q${x},1 ${rail},1`), emits ? `M${rail},1V2` : ""];
  return el(
    "span.track",
    { style: `width: ${Math.min(rails * RAIL_WIDTH, WIDEST)}px`, "aria-hidden": true },
    el("svg", { viewBox: `-0.5 0 ${rails} 2`, preserveAspectRatio: "none" }, el("path", { d: lines.join("") })),
    el("span.dot", { style: `left: ${(100 * (rail + 0.5)) / rails}%` }),
  );
}

/**
 * @param {View} view
 * @param {Edge[]} edges
 * @param {Component | undefined} selected
 * @returns {Element}
 */
export function drawRails(view, edges, selected) {
  const rows = layRails(view.now.components, edges);
  const rails = Math.max(...rows.map((row) => row.rail)) + 1;
  const stops = rows.map((row, i) => {
    const c = row.component;
    const mark = view.mark(c);
    const sources = row.inputs.map((e) => (e.stream === "default" ? e.from : `${e.from} (${e.stream})`)).join(", ");
    const keyed = row.inputs.some((e) => e.grouping === "key");
    // A source in the row above goes without saying, to the eye.
    const from = el(sources === rows[i - 1]?.component.name ? "span.unseen" : "span", {}, ...breakable(` from ${sources}`));
    return el(
      `button.stop.${mark?.level ?? ""}.${isSpout(c) ? "spout" : ""}`,
      chooser(c, c === selected),
      track(row, rails),
      el(
        "span.about",
        {},
        el("span.name", {}, ...breakable(c.name)),
        " ",
        !!mark && el(`span.tag.${mark.level}`, {}, mark.text),
        el("span.kind", {}, kindOf(c), keyed && ", by key", sources !== "" && from),
      ),
      el("span.rate", {}, perSecond(view.speed(c))),
      el("span.share", { title: "busy" }, meter(c.busy, c.bottleneck), el("span", {}, percent(c.busy), el("span.unseen", {}, " busy"))),
    );
  });
  return el("div.rails", {}, ...stops);
}
