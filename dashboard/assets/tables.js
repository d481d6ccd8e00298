// The tables of components and of one component's tasks.

import { breakable, cell, el, facts, find, meter, render, table } from "./dom.js";
import { chooser } from "./keys.js";
import { NONE, amount, count, duration, percent, perSecond } from "./text.js";
import { handled, isSpout } from "./view.js";

/** @import {Component, Figures} from "./types.js" */
/** @import {View} from "./view.js" */

/** @type {(share: number, high?: boolean) => Element} */
const shareCell = (share, high) => cell(el("span.share", {}, meter(share, high), el("span", {}, percent(share))));

/** @type {(n: number) => Element} */
const countCell = (n) => el(n ? "td" : "td.muted", {}, count(n));

/** @type {(seconds: number) => Element} */
const timeCell = (seconds) => cell(seconds ? duration(seconds) : NONE);

/** @type {(figures: Figures) => Element} */
const pendingCell = ({ pending, pending_limit: limit }) => (limit ? cell(count(pending), el("span.muted", {}, ` / ${amount(limit)}`)) : countCell(pending));

/**
 * @param {View} view
 * @param {Component | undefined} selected
 */
export function renderComponents(view, selected) {
  const rows = view.now.components.map((c) => {
    const mark = view.mark(c);
    const name = el("button.link", chooser(c, c === selected), ...breakable(c.name));
    return el(
      c === selected ? "tr.selected" : "tr",
      {},
      el("th", { scope: "row" }, name, !!mark && el(`span.tag.${mark.level}`, {}, mark.text)),
      cell(perSecond(view.speed(c))),
      shareCell(c.busy, c.bottleneck),
      timeCell(c.latency_seconds.p50),
      timeCell(c.latency_seconds.p99),
      isSpout(c) ? el("td.muted", {}, NONE) : countCell(c.queued),
      pendingCell(c),
      countCell(c.acked),
      countCell(c.failed),
    );
  });
  render(find("#components"), table(["Name", "Rate", "Busy", "p50", "p99", "Queued", "Pending", "Acked", "Failed"], rows));
}

/**
 * @param {View} view
 * @param {Component | undefined} c
 */
export function renderTasks(view, c) {
  render(find("#tasks-note"), ...(c ? ["of ", ...breakable(c.name)] : []));
  if (!c) return render(find("#tasks"));
  const all = c.tasks.reduce((sum, task) => sum + handled(c, task), 0);
  const most = Math.max(...c.tasks.map((task) => handled(c, task)));
  const skewed = view.hasFinding(c, "skew");
  const rows = c.tasks.map((task, i) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, String(i), !!task.outage && el("span.tag.problem", { title: task.outage }, "outage")),
      shareCell(all && handled(c, task) / all, skewed && handled(c, task) === most),
      cell(perSecond(view.rateOf(c, (then) => handled(c, then.tasks[i])))),
      cell(percent(task.busy)),
      isSpout(c) ? pendingCell(task) : countCell(task.queued),
      countCell(task.failed),
    ),
  );
  /** @type {[string, string][]} */
  const gauges = Object.entries(c.gauges).map(([name, value]) => [name, value === null ? NONE : count(value)]);
  render(
    find("#tasks"),
    table(["#", "Share", "Rate", "Busy", isSpout(c) ? "Pending" : "Queued", "Failed"], rows),
    c.skew > 0 && el("p.aside", {}, `The fullest task gets ${c.skew.toFixed(1)} times an even share of the tuples${skewed ? ": the keys are skewed" : ""}.`),
    gauges.length > 0 && facts(...gauges),
  );
}
