package dashboard

import (
	"encoding/json"
	"math"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

// This file is the reference for stats.json and letters.json; assets/types.js has the same fields.
// Counts are from the start of the run. Times are RFC 3339, in UTC. Lists are never null.
// Errors and causes are cut at 2,000 bytes, and a record that one quotes at 8 characters.

// formatVersion rises only if a field is removed or changes its meaning. In
// version 1 a batch spout's acked, failed and pending counted batches.
const formatVersion = 2

type snapshot struct {
	Version     int              `json:"version"`
	Topology    string           `json:"topology"`
	State       gale.RunState    `json:"state"`   // new, starting, running, paused, draining or stopped
	Outcome     overview.Outcome `json:"outcome"` // finished, stopped or failed; empty until the run has ended
	Started     *time.Time       `json:"started"` // null before the first run
	Elapsed     float64          `json:"elapsed_seconds"`
	CanPause    bool             `json:"can_pause"`
	Findings    list[finding]    `json:"findings"`   // worst first
	Components  list[component]  `json:"components"` // spouts first
	Edges       list[edge]       `json:"edges"`
	OpenLetters *openLetters     `json:"open_letters"` // null without [OpenLetters], and until they have been read

	failure string // shown as a finding
}

type finding struct {
	Level     level  `json:"level"`
	Code      string `json:"code"`
	Component string `json:"component"`
	Text      string `json:"text"`   // its wording may change
	Detail    string `json:"detail"` // such as a cause, or a message's id
}

type component struct {
	Name string    `json:"name"`
	Kind gale.Kind `json:"kind"`
	// The figures are sums over the tasks, but busy and queue_fill are the highest.
	figures
	Tasks      list[figures] `json:"tasks"`
	Bottleneck bool          `json:"bottleneck"`
	// Skew is the fullest task's tuples over an even share: 0 with no key grouping, one task or too few tuples.
	Skew float64 `json:"skew"`
	// TimedOut counts a spout's messages or batches; for a bolt, those that it held when they timed out.
	TimedOut int64 `json:"timed_out"`
	// Latency is from emit to ack for a spout, that of one step of a batch for a batch spout, and the time per tuple for a bolt.
	Latency           latency              `json:"latency_seconds"`
	Errors            list[recentError]    `json:"errors"`       // oldest first
	Oldest            list[pendingMessage] `json:"oldest"`       // a spout's oldest open messages
	DeadLetters       int64                `json:"dead_letters"` // of a spout's records, whoever refused them
	RecentDeadLetters list[deadLetter]     `json:"recent_dead_letters"`
	Lanes             list[lane]           `json:"lanes"`
	Missing           list[string]         `json:"missing"` // input that a spout waits for and does not find
	State             *keyedState          `json:"state"`   // null for a component without keyed state
	Outboxes          list[outbox]         `json:"outboxes"`
}

type figures struct {
	Emitted      int64            `json:"emitted"` // retries included
	Acked        int64            `json:"acked"`   // records that a bolt has executed, or that are finished or committed for a spout
	Failed       int64            `json:"failed"`  // each failed attempt counts; a failed batch counts its records for the spout
	Skipped      int64            `json:"skipped"` // not executed, because their message or batch had failed
	Pending      int64            `json:"pending"` // a spout's open records, or the tuples that a bolt holds
	Retrying     int64            `json:"retrying"`
	PendingLimit int64            `json:"pending_limit"` // at which a spout waits
	Queued       int64            `json:"queued"`
	QueueFill    float64          `json:"queue_fill"` // from 0 to 1
	Busy         float64          `json:"busy"`       // the share of the last 5 to 10 seconds spent working
	Outage       string           `json:"outage"`     // the cause, or empty
	Gauges       map[string]gauge `json:"gauges"`     // from [gale.Task.SetGauge], such as lag and lag_bytes

	hung string // shown as a finding
}

// latency is 0 where nothing was measured.
type latency struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

type edge struct {
	From     string        `json:"from"`
	Stream   string        `json:"stream"`
	To       string        `json:"to"`
	Grouping gale.Grouping `json:"grouping"`
	Sent     int64         `json:"sent"`
}

type recentError struct {
	Time    time.Time `json:"time"`
	Task    int       `json:"task"`
	Message string    `json:"message"`
}

type pendingMessage struct {
	ID      string       `json:"id"`
	Task    int          `json:"task"`
	Age     float64      `json:"age_seconds"`
	Holders list[string] `json:"holders"`
}

// deadLetter never has the record.
type deadLetter struct {
	Time      time.Time `json:"time"`
	Component string    `json:"component"` // that refused it
	Origin    string    `json:"origin"`
	Cause     string    `json:"cause"`
}

type lane struct {
	Name      string      `json:"name"`
	Committed int64       `json:"committed_txid"`
	Commits   int64       `json:"commits"`
	Replays   int64       `json:"replays"`
	Open      list[batch] `json:"open"`
	Time      *laneTime   `json:"event_time"` // null in a lane without
}

type batch struct {
	TxID    int64   `json:"txid"`
	Attempt int64   `json:"attempt"`
	Phase   string  `json:"phase"`
	Age     float64 `json:"age_seconds"` // in that phase
	Cause   string  `json:"cause"`       // of the last failure
}

type laneTime struct {
	Watermark *time.Time     `json:"watermark"`      // committed; null before there is one
	Behind    float64        `json:"behind_seconds"` // the clock
	HeldBy    string         `json:"held_by"`        // a spout, or as in "clicks: b.log" its file or partition
	NextDue   *time.Time     `json:"next_due"`       // the watermark that closes the next window or fires a timer, if known
	Quiet     list[string]   `json:"quiet"`          // spouts
	Late      int64          `json:"late_records"`
	Lateness  list[lateness] `json:"lateness"`
	Text      string         `json:"text"` // what the watermark waits for; its wording may change
}

// lateness is of the late records that more lateness would have let count.
type lateness struct {
	Spout   string         `json:"spout"`
	Allowed float64        `json:"allowed_seconds"`
	Records int64          `json:"records"`
	Max     float64        `json:"max_seconds"` // the lateness that all would have needed
	Mean    float64        `json:"mean_seconds"`
	Steps   list[lateStep] `json:"steps"`
}

type lateStep struct {
	Lateness float64 `json:"lateness_seconds"`
	Records  int64   `json:"records"` // that would have counted
}

// keyedState is what is stored, by earlier runs too.
type keyedState struct {
	Keys        int64        `json:"keys"`
	Bytes       int64        `json:"bytes"`
	Windows     int64        `json:"open_windows"`
	Timers      int64        `json:"timers"`
	CacheBytes  int64        `json:"cache_bytes"`
	CacheHits   int64        `json:"cache_hits"`
	CacheMisses int64        `json:"cache_misses"`
	Hottest     list[hotKey] `json:"hottest"` // lately; most first
}

type hotKey struct {
	Key     string `json:"key"`
	Records int64  `json:"records"`
}

type outbox struct {
	Name        string     `json:"name"` // of the destination
	Lane        string     `json:"lane"`
	Backlog     int64      `json:"backlog"` // committed and not delivered, by earlier runs too
	Limit       int64      `json:"limit"`   // at which the lane waits, or 0
	Oldest      float64    `json:"oldest_seconds"`
	Delivered   int64      `json:"delivered"`
	Failing     bool       `json:"failing"` // nothing has been delivered since the last error
	LastError   string     `json:"last_error"`
	LastErrorAt *time.Time `json:"last_error_time"`
}

// openLetters are those of this run and of earlier ones.
type openLetters struct {
	Place  string            `json:"place"`
	Time   time.Time         `json:"time"` // of the count, which is repeated less often the longer it takes
	Total  int64             `json:"total"`
	Error  string            `json:"error"`  // why they could not be read, if so
	Groups list[letterGroup] `json:"groups"` // largest first
}

type letterGroup struct {
	ID        int        `json:"id"` // for letters.json?group=ID&from=N
	Component string     `json:"component"`
	Cause     string     `json:"cause"` // with … for what differs between letters; empty for the rest, after 50 groups
	Count     int64      `json:"count"`
	Latest    deadLetter `json:"latest"`
	Obstacles int64      `json:"obstacles"` // letters that cannot be replayed
	Obstacle  string     `json:"obstacle"`  // why, for one of them
	List      string     `json:"list_command"`
	Replay    string     `json:"replay_command"`
}

// letterPage is letters.json: up to 100 of a group's letters, oldest first.
type letterPage struct {
	Count   int64            `json:"count"` // of the group
	Letters list[openLetter] `json:"letters"`
}

type openLetter struct {
	ID string `json:"id"`
	deadLetter
}

// list is never null in JSON.
type list[T any] []T

func (l list[T]) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// gauge is a user's figure. JSON has no NaN or infinity, so those are null.
type gauge float64

func (g gauge) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(g)) || math.IsInf(float64(g), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(g))
}

// optionalTime is null for the zero time, and for one that RFC 3339 cannot hold.
func optionalTime(t time.Time) *time.Time {
	if t = t.UTC(); t.IsZero() || t.Year() < 0 || t.Year() > 9999 {
		return nil
	}
	return &t
}
