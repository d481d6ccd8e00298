// The panels that list things: findings, open batches and errors.

import { breakable, cell, el, empty, find, render, table } from "./dom.js";
import { NONE, counted, duration, moment } from "./text.js";

/** @import {Finding, Lane, Snapshot} from "./types.js" */

const OLDEST_SHOWN = 5;
const ENTRIES_SHOWN = 30;
/** An attempt's id is its lane's epoch times this, plus the number of the try. */
const TRIES_PER_EPOCH = 1e6;
/** As for the finding slow_batch. */
const SLOW_BATCH = 5; // seconds
/** With any of these findings, all is not well. */
const TROUBLES = ["replay", "missing_input", "outbox_full", "late"];

/** @type {(f: Pick<Finding, "level" | "text" | "detail">) => Element} */
const finding = (f) =>
  el(`li.finding.${f.level}`, {}, el("span.unseen", {}, `${f.level}: `), f.text, !!f.detail && el("code", {}, f.detail));

/**
 * @param {Snapshot} s
 * @param {boolean} gone whether s is only the last that was heard
 */
export function renderStuck(s, gone) {
  if (gone) return render(find("#stuck"), el("ul.findings", {}, finding({ level: "problem", text: "The job does not answer, and did not say that it had ended.", detail: "" })));
  // Notes come and go by the second, so they stand last, where they move nothing.
  const passing = s.findings.filter((f) => f.level === "note" && f.code !== "state");
  const findings = s.findings.filter((f) => !passing.includes(f)).map(finding);
  if (s.state === "running" && !s.findings.some((f) => f.level === "problem" || TROUBLES.includes(f.code))) {
    findings.unshift(finding({ level: "fine", text: "No sign that it is: no message has been open for long, and nothing reports an outage.", detail: "" }));
  }
  const oldest = s.components
    .flatMap((c) => c.oldest.map((message) => ({ ...message, spout: c.name })))
    .sort((a, b) => b.age_seconds - a.age_seconds)
    .slice(0, OLDEST_SHOWN)
    .map((m) =>
      el("tr", {}, el("th", { scope: "row", title: `${m.id}, from ${m.spout}` }, el("code", {}, m.id)), cell(m.holders.join(", ") || NONE), cell(duration(m.age_seconds))),
    );
  render(
    find("#stuck"),
    el("ul.findings", {}, ...findings),
    oldest.length > 0 && table(["Oldest pending", "Held by", "Age"], oldest),
    passing.length > 0 && el("ul.findings.passing", {}, ...passing.map(finding)),
  );
}

/**
 * @param {Lane} lane
 * @returns {Element}
 */
function laneBlock(lane) {
  const rows = lane.open.flatMap((b) => {
    const attempt = b.attempt ? cell(String(b.attempt % TRIES_PER_EPOCH), el("span.muted", {}, ` in epoch ${Math.floor(b.attempt / TRIES_PER_EPOCH)}`)) : cell(NONE);
    const phase = el(b.age_seconds >= SLOW_BATCH ? "span.tag.problem" : "span.tag.note", {}, b.phase);
    const row = el("tr", {}, el("th", { scope: "row" }, String(b.txid)), attempt, cell(phase), cell(duration(b.age_seconds)));
    return b.cause ? [row, el("tr.cause", {}, el("td", { colspan: 4 }, el("code", {}, b.cause)))] : [row];
  });
  const summary = `committed to txid ${lane.committed_txid} · ${counted(lane.commits, "commit")} · ${counted(lane.replays, "replay")}`;
  return el(
    "div.lane",
    {},
    el("p", {}, el("b", {}, lane.name), el("span.muted", {}, summary)),
    rows.length ? table(["Txid", "Attempt", "Phase", "For"], rows) : empty("No batch is open."),
  );
}

/** @param {Snapshot} s */
export function renderBatches(s) {
  find("#batches-card").hidden = !s.components.some((c) => c.kind === "batch spout");
  const lanes = s.components.flatMap((c) => c.lanes).map(laneBlock);
  render(find("#batches"), ...(lanes.length ? lanes : [empty("No lane has started.")]));
}

/**
 * Lists the newest first. The same text from the same place is shown once, with a count.
 * @param {{time: string, component: string, place: string, text: string}[]} entries
 * @param {string} none
 * @returns {Element}
 */
export function log(entries, none) {
  /** @type {Map<string, typeof entries[0] & {times: number}>} */
  const distinct = new Map();
  for (const entry of entries.sort((a, b) => Date.parse(b.time) - Date.parse(a.time))) {
    const key = JSON.stringify([entry.component, entry.place, entry.text]);
    const newest = distinct.get(key) ?? { ...entry, times: 0 };
    newest.times++;
    distinct.set(key, newest);
  }
  const items = [...distinct.values()].slice(0, ENTRIES_SHOWN).map((e) => {
    const time = el("time", { datetime: e.time, title: e.time }, moment(e.time));
    const place = el("span", {}, e.times > 1 ? `${e.place} · ${e.times} times` : e.place);
    return el("li", {}, el("p", {}, time, el("b", {}, ...breakable(e.component)), " ", place), el("code", {}, e.text));
  });
  return items.length ? el("ul.log", {}, ...items) : empty(none);
}

/** @param {Snapshot} s */
export function renderErrors(s) {
  const errors = s.components.flatMap((c) => c.errors.map((e) => ({ time: e.time, component: c.name, place: `task ${e.task}`, text: e.message })));
  render(find("#errors"), log(errors, "No errors."));
}
