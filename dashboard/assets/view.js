// Turns the counters of successive snapshots into rates.

/** @import {Component, Figures, Snapshot} from "./types.js" */

/** Rates cover this many polls, so that batches and bursts even out. */
const POLLS_PER_RATE = 3;

/** @type {(c: Component) => boolean} */
export const isSpout = (c) => c.kind === "spout" || c.kind === "batch spout";

/**
 * What a component's speed is measured in: what a spout has emitted, or a bolt finished.
 * @type {(c: Component, figures: Figures) => number}
 */
export const handled = (c, figures) => (isSpout(c) ? figures.emitted : figures.acked + figures.failed);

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
   * A counter's rise per second. At first, and once the run has ended, that is over the whole run.
   * @param {(s: Snapshot) => number} counter
   * @returns {number}
   */
  rate(counter) {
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
    if (c.bottleneck) return { text: "bottleneck", level: "warning" };
    const holds = this.now.components.some((spout) => this.hasFinding(spout, "stuck") && spout.oldest[0].holders.includes(c.name));
    if (holds) return { text: "holds oldest", level: "problem" };
    if (this.hasFinding(c, "skew")) return { text: "skewed", level: "note" };
    return undefined;
  }
}
