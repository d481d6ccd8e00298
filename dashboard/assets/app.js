// Polls stats.json and keeps the page in step with it.

import { charts } from "./charts.js";
import { find, render } from "./dom.js";
import { renderGraph } from "./graph.js";
import { renderBatches, renderLogs, renderStuck } from "./lists.js";
import { renderComponents, renderTasks } from "./tables.js";
import { clock, duration, percent } from "./text.js";
import { View } from "./view.js";

/** @import {Component, Snapshot} from "./types.js" */

const POLL_EVERY = 1000; // milliseconds
const POLL_TIMEOUT = 5000;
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
  const sum = (/** @type {string} */ gauge) => s.components.reduce((n, c) => n + (c.gauges[gauge] ?? 0), 0);
  const progress = sum("input_total") > 0 ? ` · ${percent(sum("input_done") / sum("input_total"))} of the input` : "";
  return `${s.state === "stopped" ? "ran for" : "up"} ${duration(s.elapsed_seconds)}${progress}`;
}

/** @returns {string} */
function goneText() {
  const what = missStatus ? `The job has gone, or cannot be reached: its address answers with status ${missStatus}.` : "The job has gone: its address no longer answers.";
  return `${what} ${view ? `These figures are from ${clock(lastHeard)}. ` : ""}This page keeps trying.`;
}

function drawHeader() {
  const s = view?.now;
  const gone = misses >= MISSES_UNTIL_GONE;
  const state = gone ? "gone" : (s?.state ?? "connecting");
  document.body.dataset.state = state;
  document.title = s ? `${s.topology} · ${state} · gale` : "gale";
  render(find("#name"), s?.topology ?? "gale");
  render(find("#state"), state === "new" ? "not started" : state);
  render(find("#uptime"), !!s && !gone && uptime(s));
  render(find("#alert"), gone ? goneText() : refusal || false);
  render(find("#pause"), state === "paused" ? "Resume" : "Pause");
  find("#pause").hidden = !s?.can_pause || (state !== "running" && state !== "paused");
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
  renderStuck(view.now);
  renderComponents(view, selected);
  renderTasks(view, selected);
  renderBatches(view.now);
  renderLogs(view.now);
  for (const list of growing) list.style.minHeight = `${list.clientHeight}px`;
}

/** @returns {Promise<Snapshot | undefined>} */
async function fetchSnapshot() {
  missStatus = 0;
  try {
    const response = await fetch("stats.json", { signal: AbortSignal.timeout(POLL_TIMEOUT) });
    if (response.ok) return await response.json();
    missStatus = response.status;
  } catch {
    // No answer, or half of one: the caller counts a miss.
  }
  return undefined;
}

async function poll() {
  const snapshot = await fetchSnapshot();
  setTimeout(poll, POLL_EVERY);
  if (snapshot) {
    view = new View(snapshot, view);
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
  const name = event.target instanceof Element && event.target.closest("[data-component]")?.getAttribute("data-component");
  if (!name) return;
  chosen = name;
  draw();
  find("#tasks-card").scrollIntoView({ block: "nearest" });
}

find("#pause").addEventListener("click", togglePause);
find("main").addEventListener("click", choose);
document.addEventListener("visibilitychange", draw);
window.addEventListener("resize", () => {
  for (const list of growing) list.style.minHeight = "";
  draw();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
poll();
