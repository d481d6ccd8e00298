// The panel of dead letters: all that are open, in groups, or else the last few of this run.

import { breakable, el, empty, find, render } from "./dom.js";
import { log } from "./lists.js";
import { count, counted, moment } from "./text.js";

/** @import {Letter, LetterGroup, Snapshot} from "./types.js" */
/** @typedef {{letters: (Letter & {id: string})[], error: string}} Listing */

/** @type {Map<string, Listing>} of the groups that the user has opened */
const listings = new Map();

/** @type {(g: LetterGroup) => string} */
const keyOf = (g) => JSON.stringify([g.component, g.cause]);

/**
 * Adds the next page to a group's listing, or closes one that is whole.
 * @param {DOMStringMap} button its data
 * @param {() => void} draw
 */
export async function showLetters({ group, key = "", whole }, draw) {
  const listing = listings.get(key) ?? { letters: [], error: "" };
  if (whole === "true") {
    listings.delete(key);
    return draw();
  }
  const from = listing.letters.length;
  try {
    const response = await fetch(`letters.json?group=${group}&from=${from}`);
    if (response.ok) listings.set(key, { letters: [...listing.letters.slice(0, from), ...(await response.json()).letters], error: "" });
    else listings.set(key, { ...listing, error: await response.text() });
  } catch {
    listings.set(key, { ...listing, error: "The job does not answer. The command lists them without it." });
  }
  draw();
}

/** @type {(label: string, command: string) => Element | false} */
const command = (label, command) => command !== "" && el("p", {}, el("span.muted", {}, `${label} `), el("code.command", {}, command));

/**
 * @param {LetterGroup} g
 * @returns {Element}
 */
function group(g) {
  const listing = listings.get(keyOf(g));
  const shown = listing?.letters.length ?? 0;
  const whole = shown >= g.count;
  const items = (listing?.letters ?? []).map((l) =>
    el("li", {}, el("p", {}, el("time", { datetime: l.time }, moment(l.time)), el("b", {}, l.origin), ` id ${l.id}`), el("code", {}, l.cause)),
  );
  const action = whole ? "Hide" : shown ? `Show more of the other ${count(g.count - shown)}` : "Show the letters";
  return el(
    "li.group",
    {},
    el("b", {}, count(g.count)),
    el(
      "div",
      {},
      el("p", {}, el("b", {}, ...breakable(g.component)), " ", el("code", {}, g.cause || "other causes")),
      el("p.muted", {}, `The latest is ${g.latest.origin || "of no known origin"}, at ${moment(g.latest.time)}. `,
        el("button.more", { type: "button", "data-group": g.id, "data-key": keyOf(g), "data-whole": whole, "aria-expanded": shown > 0 }, action)),
      g.obstacles > 0 && el("p", {}, `${counted(g.obstacles, "letter")} cannot be replayed: ${g.obstacle}`),
      g.obstacles < g.count && command("Stop the job, mend the cause, and replay:", g.replay_command),
      (g.obstacles === g.count || !!listing) && command("With their records:", g.list_command),
      !!listing?.error && el("p", {}, listing.error),
      shown > 0 && el("ul.log", {}, ...items),
    ),
  );
}

/** @param {Snapshot} s */
export function renderLetters(s) {
  const open = s.open_letters;
  const inRun = s.components.reduce((sum, c) => sum + c.dead_letters, 0);
  if (open && !open.error) {
    for (const key of listings.keys()) if (!open.groups.some((g) => keyOf(g) === key)) listings.delete(key);
    render(find("#letters-note"), `${open.total > 0 ? `${count(open.total)} open in ${open.place}, ` : ""}as of ${moment(open.time)}`);
    return render(find("#letters"), open.total > 0 ? el("ul", {}, ...open.groups.map(group)) : empty(`None is open in ${open.place}.`));
  }
  const recent = s.components.flatMap((c) => c.recent_dead_letters.map((d) => ({ time: d.time, component: d.component, place: d.origin, text: d.cause })));
  render(find("#letters-note"), inRun > 0 && `${count(inRun)} in this run${inRun > recent.length ? `, of which these are the last ${recent.length}` : ""}`);
  render(
    find("#letters"),
    !!open && el("ul.findings", {}, el("li.finding.warning", {}, `Those in ${open.place} cannot be read.`, el("code", {}, open.error))),
    log(recent, "None in this run."),
  );
}
