// The topology as a graph: dagre places it, buttons are its nodes, and an SVG behind them has the edges.
// A graph that is too wide for that is drawn as rails instead.
// Nothing is animated, since the browser may share its cores with the job.

import { el, find, meter, render } from "./dom.js";
import { chooser } from "./keys.js";
import { drawRails } from "./rails.js";
import { percent, perSecond } from "./text.js";
import { isSpout, kindOf } from "./view.js";

/** @import {Component, Edge, Snapshot} from "./types.js" */
/** @import {View} from "./view.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {{width: number, height: number}} Size */
/** @typedef {Edge & {rate: number}} Flow */

/**
 * @typedef {object} Layout
 * @property {number} width
 * @property {number} height
 * @property {(Point & Size)[]} nodes their centres
 * @property {Point[]} labels the centres of the edges' labels
 * @property {Point[][]} bends what each edge passes through
 */

const NODE = { width: 132, height: 76, padding: 26 };
const LABEL = { width: 52, height: 36 };
const MARGIN = 14;
const ARROW = 7;
const MOST_NODES = 16;
const TALLEST = 620;
/** Below this scale text is too small. */
const SMALLEST = 0.72;
const COMFORTABLE = 0.82;

/** @type {{key: string, layout: Layout} | undefined} */
let cached;

/**
 * @param {string} name
 * @returns {number} the width of a node that shows all of it
 */
function widthFor(name) {
  const ruler = new OffscreenCanvas(1, 1).getContext("2d");
  if (ruler) ruler.font = `650 15px ${getComputedStyle(document.body).fontFamily}`;
  return Math.max(Math.ceil(ruler?.measureText(name).width ?? 0) + NODE.padding, NODE.width);
}

/**
 * @param {Snapshot} s
 * @param {Edge[]} shown
 * @returns {Layout}
 */
function place(s, shown) {
  // Dagre keeps ids as keys of plain objects, so it gets numbers and not users' names.
  const id = (/** @type {string} */ name) => `n${s.components.findIndex((c) => c.name === name)}`;
  const g = new dagre.graphlib.Graph({ multigraph: true });
  g.setGraph({ rankdir: "LR", nodesep: 34, edgesep: 12, ranksep: 60, marginx: MARGIN, marginy: MARGIN });
  const width = Math.max(...s.components.map((c) => widthFor(c.name)));
  for (const c of s.components) g.setNode(id(c.name), { width, height: NODE.height });
  shown.forEach((e, i) => g.setEdge(id(e.from), id(e.to), { ...LABEL, labelpos: "c" }, `e${i}`));
  dagre.layout(g);
  const edges = shown.map((e, i) => g.edge(id(e.from), id(e.to), `e${i}`));
  return {
    width: g.graph().width,
    height: g.graph().height,
    nodes: s.components.map((c) => g.node(id(c.name))),
    labels: edges,
    bends: edges.map((e) => e.points.slice(1, -1)),
  };
}

/**
 * @param {Snapshot} s
 * @param {Edge[]} edges
 * @returns {Layout | undefined} if the graph fits its card, or the page's whole width
 */
function chooseLayout(s, edges) {
  const key = JSON.stringify([s.components.map((c) => c.name), edges.map((e) => [e.from, e.to])]);
  if (cached?.key !== key) cached = s.components.length <= MOST_NODES ? { key, layout: place(s, edges) } : undefined;
  const row = find(".charts").clientWidth;
  const layout = cached && cached.layout.width * SMALLEST <= row - 2 && cached.layout.height <= TALLEST ? cached.layout : undefined;
  find("main").classList.toggle("long-graph", !!layout && layout.width * COMFORTABLE > (row * 2) / 3);
  return layout;
}

/**
 * A curve from one node's side to the next one's, and the arrowhead at its end.
 * @param {Point & Size} from
 * @param {Point[]} bends
 * @param {Point} to
 * @returns {{line: string, head: string}}
 */
function curve(from, bends, to) {
  const along = (/** @type {Point} */ p, /** @type {number} */ d) => ({ x: p.x + d, y: p.y });
  const half = from.width / 2;
  const end = along(to, -half - ARROW - 1);
  // Dagre's ranks hold labels and nodes in turn. The edge runs straight through
  // each, so that it cuts no corner of theirs.
  const halves = [LABEL.width / 2, half];
  const middle = bends.flatMap((p, i) => [along(p, -halves[i % 2]), along(p, halves[i % 2])]);
  const points = [along(from, half), ...middle, end];
  const steps = points.slice(1).map((b, i) => {
    const a = points[i];
    const reach = (b.x - a.x) / 2;
    return `C${[along(a, reach), along(b, -reach), b].map((p) => `${p.x},${p.y}`).join(" ")}`;
  });
  return { line: `M${points[0].x},${points[0].y}${steps.join("")}`, head: `M${end.x},${end.y}m0,-5l${ARROW},5l-${ARROW},5z` };
}

/** @type {(centre: Point, size: Size) => string} */
const box = ({ x, y }, { width, height }) => `left: ${x - width / 2}px; top: ${y - height / 2}px; width: ${width}px; height: ${height}px`;

/**
 * @param {View} view
 * @param {Component} c
 * @param {Point & Size} at
 * @param {boolean} selected
 * @returns {Element}
 */
function node(view, c, at, selected) {
  const mark = view.mark(c);
  return el(
    `button.node.${mark?.level ?? ""}.${isSpout(c) ? "spout" : ""}`,
    { ...chooser(c, selected), style: box(at, at) },
    el("span.name", {}, c.name),
    el("span.kind", {}, kindOf(c)),
    el("span.load", {}, meter(c.busy, c.bottleneck), `${percent(c.busy)} busy`),
    !!mark && el(`span.tag.${mark.level}`, {}, mark.text),
  );
}

/**
 * @param {Flow} e
 * @param {Point} centre
 * @returns {Element}
 */
function label(e, centre) {
  return el(
    "span.edge-label",
    { style: box(centre, LABEL), title: `${e.from} to ${e.to}: stream ${e.stream}, ${e.grouping} grouping` },
    el("span.unseen", {}, `${e.from} to ${e.to}: `),
    el("b", {}, perSecond(e.rate)),
    el("span", {}, e.stream === "default" ? e.grouping : e.stream),
  );
}

/**
 * Every bolt may have an edge to the one that takes dead letters. Of those that have had none, only the last is drawn.
 * @param {View} view
 * @returns {Flow[]}
 */
function flows(view) {
  const all = view.now.edges.map((e, i) => ({ ...e, rate: view.rate((then) => then.edges[i].sent) }));
  return all.filter((e) => e.stream !== "dead-letters" || e.sent > 0 || e === all.findLast((other) => other.to === e.to));
}

/**
 * @param {View} view
 * @param {Component | undefined} selected
 */
export function renderGraph(view, selected) {
  const s = view.now;
  const holder = find("#graph");
  render(find("#graph-note"), s.state === "stopped" ? "records a second, over the whole run" : "records a second");
  if (s.components.length === 0) return render(holder, el("p.empty", {}, "There is nothing to draw."));

  const edges = flows(view);
  const layout = chooseLayout(s, edges);
  holder.classList.toggle("canvas", !!layout);
  if (!layout) return render(holder, drawRails(view, edges, selected));

  const scale = Math.min(Math.max(holder.clientWidth / layout.width, SMALLEST), 1.1);
  const centre = (/** @type {string} */ name) => layout.nodes[s.components.findIndex((c) => c.name === name)];
  const highest = Math.max(...edges.map((e) => e.rate || 0), 1);
  const paths = edges.flatMap((e, i) => {
    const { line, head } = curve(centre(e.from), layout.bends[i], centre(e.to));
    const state = e.rate === 0 ? "idle" : s.components.some((c) => c.name === e.to && c.bottleneck) ? "limited" : "";
    const width = (1.25 + 1.75 * Math.sqrt((e.rate || 0) / highest)).toFixed(1);
    return [el(`path.line.${state}`, { d: line, "stroke-width": width }), el(`path.head.${state}`, { d: head })];
  });
  const drawing = el(
    "div.drawing",
    { style: `width: ${layout.width}px; height: ${layout.height}px; transform: scale(${scale})` },
    el("svg", { width: layout.width, height: layout.height, "aria-hidden": true }, ...paths),
    ...s.components.map((c, i) => node(view, c, layout.nodes[i], c === selected)),
    ...edges.map((e, i) => label(e, layout.labels[i])),
  );
  render(holder, el("div.frame", { style: `width: ${Math.floor(layout.width * scale)}px; height: ${Math.floor(layout.height * scale)}px` }, drawing));
}
