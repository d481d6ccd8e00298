// Polls stats.json and keeps the page in step with it.

import { charts } from "./charts.js";
import { el, find, render } from "./dom.js";
import { renderGraph } from "./graph.js";
import { reveal, steer } from "./keys.js";
import { renderLetters, showLetters } from "./letters.js";
import { renderBatches, renderErrors, renderStuck } from "./lists.js";
import { renderOutboxes, renderState, renderTime } from "./state.js";
import { renderComponents, renderTasks } from "./tables.js";
import { clock, duration, percent } from "./text.js";
import { View, progress } from "./view.js";

/** @import {Component, Snapshot} from "./types.js" */

const POLL_EVERY = 1000; // milliseconds
const POLL_TIMEOUT = 6000;
/** One missed answer may be the network. */
const MISSES_UNTIL_GONE = 2;

/** @type {View | undefined} */
let view;
/** The component that the user chose. */
let chosen = "";
let lastHeard = 0;
let misses = 0;
/** The HTTP status of the last missed poll, if something did answer. */
let missStatus = 0;
/** Why the last pause or resume did not work. */
let refusal = "";

/**
 * @param {Snapshot} s
 * @returns {Component | undefined} the chosen one, or else the one whose tasks tell the most
 */
function selection(s) {
  return s.components.find((c) => c.name === chosen) ?? [...s.components].sort((a, b) => Math.round(b.skew) - Math.round(a.skew) || b.tasks.length - a.tasks.length).at(0);
}

/**
 * @param {Snapshot} s
 * @returns {string}
 */
function uptime(s) {
  if (!s.started) return "";
  const share = progress(s);
  return `${s.state === "stopped" ? "ran for" : "up"} ${duration(s.elapsed_seconds)}${share === undefined ? "" : ` · ${percent(share)} of the input`}`;
}

/** @returns {boolean} false for a job that was heard to end, whose figures are final */
function isGone() {
  return misses >= MISSES_UNTIL_GONE && view?.now.state !== "stopped";
}

/** @returns {string} */
function goneText() {
  const what = missStatus ? `The job has gone, or cannot be reached: its address answers with status ${missStatus}.` : "The job has gone: its address no longer answers.";
  return `${what} ${view ? `These figures are from ${clock(lastHeard)}. ` : ""}This page keeps trying.`;
}

function drawHeader() {
  const s = view?.now;
  const gone = isGone();
  const state = gone ? "gone" : s?.outcome || (s?.state ?? "connecting");
  document.body.dataset.state = state;
  document.title = s ? `${s.topology} · ${state} · gale` : "gale";
  render(find("#name"), s?.topology ?? "gale");
  render(find("#state"), state === "new" ? "not started" : state);
  render(find("#uptime"), !!s && !gone && uptime(s));
  render(find("#alert"), gone ? goneText() : refusal || false);
  render(find("#pause"), state === "paused" ? "Resume" : "Pause");
  find("#pause").hidden = !s?.can_pause || (state !== "running" && state !== "paused");
}

const SECTIONS = { stuck: "Findings", graph: "Topology", time: "Time", keyed: "State", outbox: "Outbox", letters: "Dead letters", components: "Components", errors: "Errors" };

function drawSections() {
  const shown = Object.entries(SECTIONS).filter(([id]) => !find(`#${id}-card`).hidden);
  find("#sections").hidden = false;
  render(find("#sections"), ...shown.map(([id, title]) => el("a", { href: `#${id}-card` }, title)));
  // What gets the focus must not scroll under the header.
  document.documentElement.style.setProperty("--header", `${find("header").offsetHeight}px`);
}

/** Lists whose length changes by the second only grow, so that the page holds still. */
const growing = [find("#stuck"), find("#batches")];

function draw() {
  drawHeader();
  if (!view || document.hidden) return;
  find("main").hidden = false;
  const selected = selection(view.now);
  for (const chart of charts) chart.draw(view);
  renderGraph(view, selected);
  renderStuck(view.now, isGone());
  renderTime(view.now);
  renderState(view.now);
  renderOutboxes(view.now);
  renderLetters(view.now);
  renderComponents(view, selected);
  renderTasks(view, selected);
  renderBatches(view.now);
  renderErrors(view.now);
  drawSections();
  for (const list of growing) list.style.minHeight = view.isFirst ? "" : `${list.clientHeight}px`;
}

/**
 * @param {string} url
 * @returns {Promise<Snapshot | undefined>}
 */
async function fetchSnapshot(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(POLL_TIMEOUT) });
    if (response.ok) return await response.json();
    missStatus = response.status;
  } catch {
    missStatus = 0; // no answer, or half of one
  }
  return undefined;
}

/**
 * The server holds back its answer to "wait", so the next request goes out at once.
 * @param {boolean} wait
 */
async function poll(wait) {
  const asked = Date.now();
  const snapshot = await fetchSnapshot(wait ? "stats.json?wait" : "stats.json");
  if (snapshot && (!wait || Date.now() - asked > POLL_EVERY / 2)) poll(true);
  else setTimeout(poll, POLL_EVERY, !!snapshot);
  if (snapshot) {
    const before = view;
    view = new View(snapshot, view);
    if (misses > 0 || view.isFirst || before?.now.state !== snapshot.state) refusal = "";
    lastHeard = Date.now();
    misses = 0;
    for (const chart of charts) chart.record(view);
  } else {
    misses++;
  }
  draw();
}

async function togglePause() {
  const action = view?.now.state === "paused" ? "resume" : "pause";
  try {
    const response = await fetch(action, { method: "POST", signal: AbortSignal.timeout(POLL_TIMEOUT) });
    refusal = response.ok ? "" : `Could not ${action}: ${await response.text()}`;
  } catch {
    refusal = `Could not ${action}: the job did not answer.`;
  }
  drawHeader();
}

/** @param {MouseEvent} event */
function choose(event) {
  const target = event.target instanceof Element ? event.target.closest("[data-component], [data-group]") : null;
  if (!(target instanceof HTMLElement)) return;
  if (target.dataset.group) {
    showLetters(target.dataset, draw);
    return;
  }
  chosen = target.dataset.component ?? "";
  draw();
  reveal(find("#tasks-card"), target);
}

find("#pause").addEventListener("click", togglePause);
find("main").addEventListener("click", choose);
find("main").addEventListener("keydown", steer);
document.addEventListener("visibilitychange", draw);
window.addEventListener("resize", () => {
  for (const list of growing) list.style.minHeight = "";
  draw();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
poll(false);
