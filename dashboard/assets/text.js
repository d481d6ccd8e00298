// Figures as people read them.

export const NONE = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en");
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @type {(n: number) => string} */
export const amount = (n) => compact.format(n);

/** @type {(n: number) => string} */
export const count = (n) => (n < 1e6 ? whole.format(n) : amount(n));

/** @type {(n: number, noun: string) => string} */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(n: number) => string} */
export const perSecond = (n) => (Number.isNaN(n) ? NONE : `${amount(n < 10 ? Math.round(10 * n) / 10 : n)}/s`);

/** @type {(share: number) => string} */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @type {(time: string | number) => string} */
export const clock = (time) => timeOfDay.format(new Date(time));

/** @type {(time: string) => string} */
export const moment = (time) => (new Date(time).toDateString() === new Date().toDateString() ? clock(time) : new Date(time).toLocaleString());

/**
 * Event time is in UTC, as in the results.
 * @type {(time: string) => string}
 */
export const utc = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

/**
 * @param {number} n
 * @returns {string}
 */
export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), units.length - 1);
  return `${short.format(n / 1000 ** power)} ${units[power]}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1e-6) return `${short.format(seconds * 1e9)} ns`;
  if (seconds < 1e-3) return `${short.format(seconds * 1e6)} µs`;
  if (seconds < 1) return `${short.format(seconds * 1e3)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const s = Math.floor(seconds);
  if (s < 60) return `${s} s`;
  /** @type {(large: number, unit: string, small: number, part: string) => string} */
  const both = (large, unit, small, part) => `${whole.format(Math.floor(large))} ${unit}${small < 1 ? "" : ` ${Math.floor(small)} ${part}`}`;
  if (s < 3600) return both(s / 60, "min", s % 60, "s");
  if (s < 86400) return both(s / 3600, "h", (s / 60) % 60, "min");
  return both(s / 86400, "d", (s / 3600) % 24, "h");
}
