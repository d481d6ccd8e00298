// The four charts. Their history is this page's own, from when it was opened.

import { el, find, render } from "./dom.js";
import { NONE, amount, bytes, clock, count, counted, duration, perSecond, percent } from "./text.js";
import { isSpout, progress } from "./view.js";

/** @import {Component} from "./types.js" */
/** @import {View} from "./view.js" */

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} colour a CSS variable
 * @property {number | null} value
 * @property {(n: number) => string} format lines with the same format share an axis
 */
/** @typedef {{figure: string, caption: string, lines: Line[]}} Reading */

const SHORTEST_SPAN = 30; // seconds
const LONGEST_SPAN = 600;
const HEIGHT = 104;
const COLOURS = 5;
const IDLE_RANGE = 1;

/** @type {(name: string) => string} */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** @type {(lines: Line[]) => number} */
const total = (lines) => lines.reduce((sum, line) => sum + (line.value ?? 0), 0);

/**
 * A line for each spout, in the colour that the spout has in every chart.
 * @param {View} view
 * @param {(n: number) => string} format
 * @param {(c: Component) => number | null | undefined} value undefined leaves the spout out
 * @returns {Line[]}
 */
function bySpout(view, format, value) {
  return view.now.components.filter(isSpout).flatMap((c, i) => {
    const v = value(c);
    return v === undefined ? [] : [{ label: c.name, colour: `--line-${i % COLOURS}`, value: v, format }];
  });
}

/** @type {Record<string, (view: View) => Reading>} */
const readers = {
  throughput(view) {
    const lines = bySpout(view, perSecond, (c) => view.speed(c));
    return { figure: perSecond(total(lines)), caption: view.now.state === "stopped" ? "records, on average" : "records read", lines };
  },
  latency(view) {
    const lines = bySpout(view, duration, (c) => c.latency_seconds.p99 || null);
    const highest = Math.max(0, ...lines.map((line) => line.value ?? 0));
    return { figure: highest ? duration(highest) : NONE, caption: "p99, emit to ack", lines };
  },
  failures(view) {
    /** @type {(label: string, colour: string, counter: (c: Component) => number) => Line} */
    const line = (label, colour, counter) => ({ label, colour, format: perSecond, value: total(bySpout(view, perSecond, (c) => view.rateOf(c, counter))) });
    const lines = [line("failed", "--problem", (c) => c.failed), line("timed out", "--busy", (c) => c.timed_out), line("dead", "--muted", (c) => c.dead_letters)];
    const failed = total(bySpout(view, count, (c) => c.failed));
    const dead = total(bySpout(view, count, (c) => c.dead_letters));
    if (dead === 0) return { figure: count(failed), caption: "failed in this run", lines };
    return { figure: count(dead), caption: `dead in this run${failed ? `, ${counted(failed, "failed attempt")}` : ""}`, lines };
  },
  lag(view) {
    const records = bySpout(view, amount, (c) => c.gauges.lag);
    const sizes = bySpout(view, bytes, (c) => c.gauges.lag_bytes);
    const lines = [...records, ...sizes];
    if (lines.every((line) => line.value === null)) return { figure: NONE, caption: "not known", lines };
    if (total(lines) === 0 && view.now.components.some((c) => c.missing.length > 0)) return { figure: NONE, caption: "input is missing", lines };
    const share = progress(view.now);
    const toGo = share === undefined ? "to go" : `to go, ${percent(share)} done`;
    if (records.length === 0) return { figure: bytes(total(sizes)), caption: toGo, lines };
    return { figure: amount(total(records)), caption: sizes.length ? `records and ${bytes(total(sizes))} ${toGo}` : `records ${toGo}`, lines };
  },
};

class Chart {
  /** @type {{time: number, values: Map<string, number | null>}[]} */
  history = [];
  /** @type {uPlot | undefined} */
  plot;
  /** What the plot was built for. */
  shape = "";
  /** @type {Line[]} the latest values, for the legend */
  lines = [];

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    this.read = readers[id];
  }

  /** @type {(line: Line) => string} */
  static key = (line) => `${line.format.name} ${line.label}`;

  /** @param {View} view */
  record(view) {
    const time = Date.now() / 1000;
    this.history = view.isFirst ? [] : this.history.filter((point) => point.time >= time - LONGEST_SPAN);
    if (view.isFirst || view.now.state === "new" || view.now.state === "stopped") return;
    this.history.push({ time, values: new Map(this.read(view).lines.map((line) => [Chart.key(line), line.value])) });
  }

  /** @param {View} view */
  draw(view) {
    const { figure, caption, lines } = this.read(view);
    this.lines = lines;
    render(find(`#${this.id} .headline`), el("b", {}, figure), " ", el("span", {}, caption));
    const holder = find(`#${this.id} .plot`);
    const shape = JSON.stringify([holder.clientWidth, colour("--text"), lines.map(Chart.key)]);
    /** @type {uPlot.AlignedData} */
    const data = [this.history.map((point) => point.time), ...lines.map((line) => this.history.map((point) => point.values.get(Chart.key(line)) ?? null))];
    if (shape !== this.shape) {
      this.shape = shape;
      this.plot?.destroy();
      this.plot = lines.length ? new uPlot(this.options(lines, holder.clientWidth), data, holder) : undefined;
    }
    this.plot?.setData(data);
  }

  /**
   * @param {Line[]} lines
   * @param {number} width
   * @returns {uPlot.Options}
   */
  options(lines, width) {
    const formats = [...new Set(lines.map((line) => line.format))];
    const axis = { stroke: colour("--muted"), font: `11px ${colour("--font")}`, ticks: { show: false }, gap: 4 };
    /** @type {uPlot.Scale} */
    const fromZero = { range: (_, __, max) => [0, max > 0 ? max * 1.15 : IDLE_RANGE] };
    /** @type {uPlot.Series[]} */
    const series = lines.map((line, i) => ({
      label: line.label,
      scale: line.format.name,
      stroke: colour(line.colour),
      fill: `${colour(line.colour)}14`,
      width: 1.75,
      points: { show: false },
      value: (_, pointed, __, index) => {
        const value = index === null ? this.lines[i].value : pointed;
        return typeof value === "number" ? line.format(value) : NONE;
      },
    }));
    /** @type {uPlot.Axis[]} */
    const sides = formats.map((format, i) => ({
      ...axis,
      scale: format.name,
      side: i ? 1 : 3,
      size: format === duration || format === bytes ? 56 : 42,
      space: 22,
      grid: { show: i === 0, stroke: colour("--rule"), width: 1 },
      values: (u, ticks) => ticks.map((tick) => (isWorthALabel(u, format, tick) ? (format === perSecond ? amount : format)(tick) : "")),
    }));
    return {
      width,
      height: HEIGHT,
      padding: [8, formats.length > 1 ? 0 : 6, 0, 0],
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { range: ({ data: [times] }) => (times.length ? [Math.min(times[0], times[times.length - 1] - SHORTEST_SPAN), times[times.length - 1]] : [0, 1]) },
        ...Object.fromEntries(formats.map((format) => [format.name, fromZero])),
      },
      series: [{}, ...series],
      axes: [{ ...axis, size: 24, gap: 7, space: 70, grid: { show: false }, values: (u, ticks) => ticks.map((t) => timeLabel(u, t)) }, ...sides],
    };
  }
}

/**
 * There is no half of a byte or a record, and an idle chart has no scale.
 * @param {uPlot} plot
 * @param {(n: number) => string} format
 * @param {number} tick
 * @returns {boolean}
 */
function isWorthALabel(plot, format, tick) {
  const idle = plot.scales[format.name].max === IDLE_RANGE;
  return tick === 0 || (!idle && (format === perSecond || format === duration || Number.isInteger(tick)));
}

/**
 * @param {uPlot} plot
 * @param {number} time
 * @returns {string} empty where the edge of the chart would cut it
 */
function timeLabel(plot, time) {
  const fits = plot.data[0].length > 0 && plot.valToPos(time, "x") < plot.bbox.width / uPlot.pxRatio - 21;
  return fits ? clock(1000 * time) : "";
}

export const charts = Object.keys(readers).map((id) => new Chart(id));
