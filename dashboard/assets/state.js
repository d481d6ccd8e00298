// The panels of time, keyed state and outboxes. Each is hidden in a topology that has none.

import { breakable, cell, el, facts, find, meter, render, table } from "./dom.js";
import { NONE, bytes, count, duration, moment, percent, utc } from "./text.js";

/** @import {Child} from "./dom.js" */
/** @import {KeyedState, LaneTime, Lateness, Outbox, Snapshot} from "./types.js" */

const HOTTEST_SHOWN = 5;

/**
 * @param {string} id
 * @param {Element[]} blocks
 */
function renderBlocks(id, blocks) {
  find(`#${id}-card`).hidden = blocks.length === 0;
  render(find(`#${id}`), ...blocks);
}

/** @type {(main: Child[], side: Element[]) => Element} */
const block = (main, side) => el("div.block", {}, el("div", {}, ...main), side.length > 0 && el("div", {}, ...side));

/** @type {(text: string) => Element} */
const aside = (text) => el("span.muted", {}, ` ${text}`);

/** @type {(label: string, n: number, of: number) => Element} */
const barRow = (label, n, of) => el("tr", {}, el("th", { scope: "row" }, label), cell(el("span.share", {}, meter(n / of), el("span", {}, count(n)))));

/**
 * Shows how many late records each longer lateness would have saved, from the first step that saves any.
 * @param {Lateness} l
 * @param {boolean} named
 * @returns {Element}
 */
function latenessTable(l, named) {
  const steps = l.steps.filter((step, i) => step.records > (l.steps[i - 1]?.records ?? 0) && step.records < l.records);
  const rows = [...steps, { lateness_seconds: Math.ceil(l.max_seconds), records: l.records }].map((step) => barRow(duration(step.lateness_seconds), step.records, l.records));
  return table([named ? `${l.spout}, with lateness` : "With a lateness of", "would have counted"], rows);
}

/**
 * @param {LaneTime} t
 * @param {string | false} name
 * @returns {Element}
 */
function timeBlock(t, name) {
  const several = t.lateness.length > 1;
  const allowed = t.lateness.map((l) => (several ? `${l.spout} ` : "") + duration(l.allowed_seconds)).join(", ");
  const main = [
    name !== false && el("h3", {}, name),
    el("ul.findings", {}, el("li.finding.note", {}, t.text)),
    facts(
      ["Watermark", t.watermark ? utc(t.watermark) : "none yet"],
      ["Behind the clock", t.watermark ? duration(t.behind_seconds) : NONE],
      !!t.next_due && ["Next to close", utc(t.next_due)],
      ["Held back by", ...breakable(t.held_by || NONE), t.quiet.includes(t.held_by) && aside("quiet")],
      allowed !== "" && ["Lateness allowed", allowed],
      ["Late records", count(t.late_records)],
    ),
  ];
  return block(main, t.lateness.filter((l) => l.records > 0).map((l) => latenessTable(l, several)));
}

/** @param {Snapshot} s */
export function renderTime(s) {
  const lanes = s.components.flatMap((c) => c.lanes).flatMap((lane) => (lane.event_time ? [{ name: lane.name, time: lane.event_time }] : []));
  // Among many lanes, the one that is furthest behind is the answer.
  if (lanes.length > 2) lanes.sort((a, b) => (a.time.watermark ?? "").localeCompare(b.time.watermark ?? ""));
  renderBlocks("time", lanes.map((lane) => timeBlock(lane.time, lanes.length > 1 && lane.name)));
}

/**
 * @param {string} name
 * @param {KeyedState} state
 * @returns {Element}
 */
function stateBlock(name, state) {
  const lookups = state.cache_hits + state.cache_misses;
  const hottest = state.hottest.slice(0, HOTTEST_SHOWN).map((k) => barRow(k.key || NONE, k.records, state.hottest[0].records));
  const figures = facts(
    ["Keys", count(state.keys)],
    ["Stored", bytes(state.bytes)],
    ["Open windows", count(state.open_windows)],
    ["Timers", count(state.timers)],
    ["Cache hits", lookups ? percent(state.cache_hits / lookups) : NONE, lookups > 0 && aside(`of ${count(lookups)}`)],
    ["In memory", bytes(state.cache_bytes)],
  );
  return block([el("h3", {}, ...breakable(name)), figures], hottest.length ? [table(["Hottest keys", "Records lately"], hottest)] : []);
}

/** @param {Snapshot} s */
export function renderState(s) {
  renderBlocks("keyed", s.components.flatMap((c) => (c.state ? [stateBlock(c.name, c.state)] : [])));
}

/**
 * @param {string} name
 * @param {Outbox} o
 * @param {boolean} oneOfMany
 * @returns {Element}
 */
function outboxBlock(name, o, oneOfMany) {
  const when = o.last_error_time ? moment(o.last_error_time) : "";
  const error = el(o.failing ? "li.finding.problem" : "li.finding.note", {}, o.failing ? `Delivery fails, last at ${when}.` : `The last error was at ${when}. Delivery has worked since.`, el("code", {}, o.last_error));
  const figures = facts(
    ["Backlog", count(o.backlog), o.limit > 0 && aside(`of at most ${count(o.limit)}`)],
    ["Oldest", o.backlog ? duration(o.oldest_seconds) : NONE],
    ["Delivered", count(o.delivered)],
  );
  return block([el("h3", {}, ...breakable(name), aside(`to ${o.name}${oneOfMany ? `, in ${o.lane}` : ""}`)), figures], o.last_error ? [el("ul.findings", {}, error)] : []);
}

/** @param {Snapshot} s */
export function renderOutboxes(s) {
  renderBlocks("outbox", s.components.flatMap((c) => c.outboxes.map((o) => outboxBlock(c.name, o, c.outboxes.length > 1))));
}
