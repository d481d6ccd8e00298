// The topology as a graph: dagre places it, buttons are its nodes, and an SVG behind them has the edges.
// Nothing is animated, since the browser may share its cores with the job.

import { el, find, meter, render } from "./dom.js";
import { percent, perSecond } from "./text.js";
import { isSpout } from "./view.js";

/** @import {Component, Edge, Snapshot} from "./types.js" */
/** @import {View} from "./view.js" */
/** @typedef {{x: number, y: number}} Point */

/**
 * @typedef {object} Layout
 * @property {number} width
 * @property {number} height
 * @property {boolean} across
 * @property {Point[]} nodes their centres
 * @property {Point[]} labels the centres of the edges' labels
 * @property {Point[][]} bends what each edge passes through
 */

const NODE = { width: 132, height: 76 };
const LABEL = { width: 52, height: 36 };
const MARGIN = 14;
const ARROW = 7;
/** Below this scale text is too small, and the graph scrolls instead. */
const SMALLEST = 0.72;
const COMFORTABLE = 0.82;

/** @type {{key: string, across: Layout, down: Layout} | undefined} */
let cached;

/**
 * @param {Snapshot} s
 * @param {boolean} across left to right, or else top to bottom
 * @returns {Layout}
 */
function place(s, across) {
  // Dagre keeps ids as keys of plain objects, so it gets numbers and not users' names.
  const id = (/** @type {string} */ name) => `n${s.components.findIndex((c) => c.name === name)}`;
  const g = new dagre.graphlib.Graph({ multigraph: true });
  g.setGraph({ rankdir: across ? "LR" : "TB", nodesep: across ? 34 : 14, edgesep: 12, ranksep: 60, marginx: MARGIN, marginy: MARGIN });
  for (const c of s.components) g.setNode(id(c.name), { ...NODE });
  s.edges.forEach((e, i) => g.setEdge(id(e.from), id(e.to), { ...LABEL, labelpos: "c" }, `e${i}`));
  dagre.layout(g);
  const edges = s.edges.map((e, i) => g.edge(id(e.from), id(e.to), `e${i}`));
  return {
    width: g.graph().width,
    height: g.graph().height,
    across,
    nodes: s.components.map((c) => g.node(id(c.name))),
    labels: edges,
    bends: edges.map((e) => e.points.slice(1, -1)),
  };
}

/**
 * Runs the graph left to right if that fits its card, or the page's whole width.
 * @param {Snapshot} s
 * @returns {Layout}
 */
function chooseLayout(s) {
  const key = JSON.stringify([s.components.map((c) => c.name), s.edges.map((e) => [e.from, e.to])]);
  if (cached?.key !== key) cached = { key, across: place(s, true), down: place(s, false) };
  const { across, down } = cached;
  const row = find(".charts").clientWidth;
  const runsAcross = across.width * SMALLEST <= row || across.width <= down.width;
  find("main").classList.toggle("long-graph", runsAcross && across.width * COMFORTABLE > (row * 2) / 3);
  return runsAcross ? across : down;
}

/**
 * A curve from one node's side to the next one's, and the arrowhead at its end.
 * @param {Point} from
 * @param {Point[]} bends
 * @param {Point} to
 * @param {boolean} across
 * @returns {{line: string, head: string}}
 */
function curve(from, bends, to, across) {
  const along = (/** @type {Point} */ p, /** @type {number} */ d) => (across ? { x: p.x + d, y: p.y } : { x: p.x, y: p.y + d });
  const half = (across ? NODE.width : NODE.height) / 2;
  const end = along(to, -half - ARROW - 1);
  // Dagre's ranks hold labels and nodes in turn. The edge runs straight through
  // each, so that it cuts no corner of theirs.
  const halves = [(across ? LABEL.width : LABEL.height) / 2, half];
  const middle = bends.flatMap((p, i) => [along(p, -halves[i % 2]), along(p, halves[i % 2])]);
  const points = [along(from, half), ...middle, end];
  const steps = points.slice(1).map((b, i) => {
    const a = points[i];
    const reach = (across ? b.x - a.x : b.y - a.y) / 2;
    return `C${[along(a, reach), along(b, -reach), b].map((p) => `${p.x},${p.y}`).join(" ")}`;
  });
  return {
    line: `M${points[0].x},${points[0].y}${steps.join("")}`,
    head: `M${end.x},${end.y}${across ? `m0,-5l${ARROW},5l-${ARROW},5z` : `m-5,0l5,${ARROW}l5,-${ARROW}z`}`,
  };
}

/** @type {(centre: Point, size: {width: number, height: number}) => string} */
const box = ({ x, y }, { width, height }) => `left: ${x - width / 2}px; top: ${y - height / 2}px; width: ${width}px; height: ${height}px`;

/**
 * @param {View} view
 * @param {Component} c
 * @param {Point} centre
 * @param {boolean} selected
 * @returns {Element}
 */
function node(view, c, centre, selected) {
  const mark = view.mark(c);
  return el(
    `button.node.${mark?.level ?? ""}.${isSpout(c) ? "spout" : ""}`,
    { type: "button", "data-component": c.name, "aria-pressed": selected, title: c.name, style: box(centre, NODE) },
    el("span.name", {}, c.name),
    el("span.kind", {}, c.tasks.length > 1 ? `${c.kind} × ${c.tasks.length}` : c.kind),
    el("span.load", {}, meter(c.busy, c.bottleneck), `${percent(c.busy)} busy`),
    !!mark && el(`span.tag.${mark.level}`, {}, mark.text),
  );
}

/**
 * @param {Edge} e
 * @param {number} rate
 * @param {Point} centre
 * @returns {Element}
 */
function label(e, rate, centre) {
  return el(
    "span.edge-label",
    { style: box(centre, LABEL), title: `${e.from} to ${e.to}: stream ${e.stream}, ${e.grouping} grouping` },
    el("span.unseen", {}, `${e.from} to ${e.to}: `),
    el("b", {}, perSecond(rate)),
    el("span", {}, e.stream === "default" ? e.grouping : e.stream),
  );
}

/**
 * @param {View} view
 * @param {Component | undefined} selected
 */
export function renderGraph(view, selected) {
  const s = view.now;
  const holder = find("#graph");
  render(find("#graph-note"), s.state === "stopped" ? "tuples a second, over the whole run" : "tuples a second");
  if (s.components.length === 0) return render(holder, el("p.empty", {}, "There is nothing to draw."));

  const layout = chooseLayout(s);
  const scale = Math.min(Math.max(holder.clientWidth / layout.width, SMALLEST), 1.1);
  const centre = (/** @type {string} */ name) => layout.nodes[s.components.findIndex((c) => c.name === name)];
  const rates = s.edges.map((_, i) => view.rate((then) => then.edges[i].sent));
  const highest = Math.max(...rates, 1);
  const paths = s.edges.flatMap((e, i) => {
    const { line, head } = curve(centre(e.from), layout.bends[i], centre(e.to), layout.across);
    const state = rates[i] === 0 ? "idle" : s.components.some((c) => c.name === e.to && c.bottleneck) ? "limited" : "";
    const width = (1.25 + 1.75 * Math.sqrt(rates[i] / highest)).toFixed(1);
    return [el(`path.line.${state}`, { d: line, "stroke-width": width }), el(`path.head.${state}`, { d: head })];
  });
  const drawing = el(
    layout.across ? "div.drawing.across" : "div.drawing",
    { style: `width: ${layout.width}px; height: ${layout.height}px; transform: scale(${scale})` },
    el("svg", { width: layout.width, height: layout.height, "aria-hidden": true }, ...paths),
    ...s.components.map((c, i) => node(view, c, layout.nodes[i], c === selected)),
    ...s.edges.map((e, i) => label(e, rates[i], layout.labels[i])),
  );
  render(holder, el("div.frame", { style: `width: ${Math.floor(layout.width * scale)}px; height: ${Math.floor(layout.height * scale)}px` }, drawing));
}
