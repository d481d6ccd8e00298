// Turns the counters of successive snapshots into rates.

/** @import {Component, Figures, Snapshot} from "./types.js" */

/** Rates cover this many polls, so that batches and bursts even out. */
const POLLS_PER_RATE = 3;

/** @type {(c: Component) => boolean} */
export const isSpout = (c) => c.kind === "spout" || c.kind === "batch spout";

/** @type {(c: Component) => string} */
export const kindOf = (c) => `${c.state ? "stateful bolt" : c.kind}${c.tasks.length > 1 ? ` × ${c.tasks.length}` : ""}`;

/**
 * What a component's speed is measured in: what a spout has emitted, or a bolt finished.
 * @type {(c: Component, figures: Figures) => number}
 */
export const handled = (c, figures) => (isSpout(c) ? figures.emitted : figures.acked + figures.failed);

/**
 * The share of the input that is done, by the spout that is furthest behind, if all know their size.
 * @param {Snapshot} s
 * @returns {number | undefined}
 */
export function progress(s) {
  const spouts = s.components.filter(isSpout).map((c) => c.gauges);
  if (!spouts.some((g) => g.input_total) || spouts.some((g) => g.input_total === undefined)) return undefined;
  const share = Math.min(...spouts.map((g) => (g.input_total ? (g.input_done ?? 0) / g.input_total : 1)));
  return Math.floor(100 * share) / 100;
}

/** The latest snapshot, with enough of the earlier ones for rates. */
export class View {
  /**
   * @param {Snapshot} now
   * @param {View | undefined} previous
   */
  constructor(now, previous) {
    /** @type {Snapshot} */
    this.now = now;
    /** Whether earlier snapshots, if any, were of another run. */
    this.isFirst = !previous || previous.now.started !== now.started || previous.now.components.length !== now.components.length;
    /** @type {Snapshot[]} */
    this.earlier = !previous || this.isFirst ? [] : [...previous.earlier, previous.now].slice(-POLLS_PER_RATE);
  }

  /**
   * A counter's rise per second. Once the run has ended, that is over the whole run.
   * It is NaN until there are two snapshots of a run that may be moving.
   * @param {(s: Snapshot) => number} counter
   * @returns {number}
   */
  rate(counter) {
    if (this.isFirst && this.now.state !== "stopped") return ["running", "draining"].includes(this.now.state) ? NaN : 0;
    const before = this.now.state === "stopped" ? undefined : this.earlier.at(0);
    const seconds = this.now.elapsed_seconds - (before?.elapsed_seconds ?? 0);
    return seconds > 0 ? Math.max(counter(this.now) - (before ? counter(before) : 0), 0) / seconds : 0;
  }

  /**
   * @param {Component} c
   * @param {(c: Component) => number} counter
   * @returns {number}
   */
  rateOf(c, counter) {
    const i = this.now.components.indexOf(c);
    return this.rate((s) => counter(s.components[i]));
  }

  /**
   * @param {Component} c
   * @returns {number}
   */
  speed(c) {
    return this.rateOf(c, (then) => handled(c, then));
  }

  /**
   * @param {Component} c
   * @param {string} code
   * @returns {boolean}
   */
  hasFinding(c, code) {
    return this.now.findings.some((f) => f.component === c.name && f.code === code);
  }

  /**
   * The one word, if any, that a component is marked with.
   * @param {Component} c
   * @returns {{text: string, level: string} | undefined}
   */
  mark(c) {
    if (this.hasFinding(c, "outage")) return { text: "outage", level: "problem" };
    if (this.hasFinding(c, "outbox_failing")) return { text: "undelivered", level: "problem" };
    if (this.hasFinding(c, "missing_input")) return { text: "no input", level: "warning" };
    if (c.bottleneck) return { text: "bottleneck", level: "warning" };
    const holds = this.now.components.some((spout) => this.hasFinding(spout, "stuck") && spout.oldest[0].holders.includes(c.name));
    if (holds) return { text: "holds oldest", level: "problem" };
    if (this.hasFinding(c, "skew")) return { text: "skewed", level: "note" };
    return undefined;
  }
}
