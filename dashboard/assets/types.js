// The shape of stats.json, as format.go writes it.

/**
 * @typedef {object} Snapshot
 * @property {number} version
 * @property {string} topology
 * @property {string} state
 * @property {string | null} started
 * @property {number} elapsed_seconds
 * @property {boolean} can_pause
 * @property {Finding[]} findings
 * @property {Component[]} components
 * @property {Edge[]} edges
 */

/**
 * @typedef {object} Figures
 * @property {number} emitted
 * @property {number} acked
 * @property {number} failed
 * @property {number} skipped
 * @property {number} pending
 * @property {number} retrying
 * @property {number} pending_limit
 * @property {number} queued
 * @property {number} queue_fill
 * @property {number} busy
 * @property {string} outage
 * @property {Record<string, number | null>} gauges
 */

/**
 * @typedef {object} ComponentDetails
 * @property {string} name
 * @property {string} kind
 * @property {Figures[]} tasks
 * @property {boolean} bottleneck
 * @property {number} skew
 * @property {number} timed_out
 * @property {{p50: number, p90: number, p99: number, max: number}} latency_seconds
 * @property {{time: string, task: number, message: string}[]} errors
 * @property {{id: string, task: number, age_seconds: number, holders: string[]}[]} oldest
 * @property {number} dead_letters
 * @property {{time: string, origin: string, cause: string}[]} recent_dead_letters
 * @property {Lane[]} lanes
 */

/** @typedef {Figures & ComponentDetails} Component */
/** @typedef {{level: string, code: string, component: string, text: string, detail: string}} Finding */
/** @typedef {{from: string, stream: string, to: string, grouping: string, sent: number}} Edge */
/** @typedef {{name: string, committed_txid: number, commits: number, replays: number, open: Batch[]}} Lane */
/** @typedef {{txid: number, attempt: number, phase: string, age_seconds: number, cause: string}} Batch */

export {};
