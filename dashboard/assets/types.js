// The shape of stats.json, as format.go writes it.

/**
 * @typedef {object} Snapshot
 * @property {number} version
 * @property {string} topology
 * @property {string} state
 * @property {string} outcome
 * @property {string | null} started
 * @property {number} elapsed_seconds
 * @property {boolean} can_pause
 * @property {Finding[]} findings
 * @property {Component[]} components
 * @property {Edge[]} edges
 * @property {{place: string, time: string, total: number, error: string, groups: LetterGroup[]} | null} open_letters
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
 * @property {Letter[]} recent_dead_letters
 * @property {Lane[]} lanes
 * @property {string[]} missing
 * @property {KeyedState | null} state
 * @property {Outbox[]} outboxes
 */

/**
 * @typedef {object} LaneTime
 * @property {string | null} watermark
 * @property {number} behind_seconds
 * @property {string} held_by
 * @property {string | null} next_due
 * @property {string[]} quiet
 * @property {number} late_records
 * @property {Lateness[]} lateness
 * @property {string} text
 */

/**
 * @typedef {object} Lateness
 * @property {string} spout
 * @property {number} allowed_seconds
 * @property {number} records
 * @property {number} max_seconds
 * @property {number} mean_seconds
 * @property {{lateness_seconds: number, records: number}[]} steps
 */

/**
 * @typedef {object} KeyedState
 * @property {number} keys
 * @property {number} bytes
 * @property {number} open_windows
 * @property {number} timers
 * @property {number} cache_bytes
 * @property {number} cache_hits
 * @property {number} cache_misses
 * @property {{key: string, records: number}[]} hottest
 */

/**
 * @typedef {object} Outbox
 * @property {string} name
 * @property {string} lane
 * @property {number} backlog
 * @property {number} limit
 * @property {number} oldest_seconds
 * @property {number} delivered
 * @property {boolean} failing
 * @property {string} last_error
 * @property {string | null} last_error_time
 */

/**
 * @typedef {object} LetterGroup
 * @property {number} id
 * @property {string} component
 * @property {string} cause
 * @property {number} count
 * @property {Letter} latest
 * @property {number} obstacles
 * @property {string} obstacle
 * @property {string} list_command
 * @property {string} replay_command
 */

/** @typedef {Figures & ComponentDetails} Component */
/** @typedef {{level: string, code: string, component: string, text: string, detail: string}} Finding */
/** @typedef {{from: string, stream: string, to: string, grouping: string, sent: number}} Edge */
/** @typedef {{name: string, committed_txid: number, commits: number, replays: number, open: Batch[], event_time: LaneTime | null}} Lane */
/** @typedef {{time: string, component: string, origin: string, cause: string}} Letter */
/** @typedef {{txid: number, attempt: number, phase: string, age_seconds: number, cause: string}} Batch */

export {};
