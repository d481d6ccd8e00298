package dashboard

import (
	"encoding/json"
	"math"
	"time"

	"github.com/gale/gale"
)

// formatVersion rises only if a field of stats.json is removed or changes its
// meaning. docs/dashboard.md and assets/types.js describe the same fields.
const formatVersion = 1

type snapshot struct {
	Version    int             `json:"version"`
	Topology   string          `json:"topology"`
	State      gale.RunState   `json:"state"`
	Started    *time.Time      `json:"started"`
	Elapsed    float64         `json:"elapsed_seconds"`
	CanPause   bool            `json:"can_pause"`
	Findings   list[finding]   `json:"findings"`
	Components list[component] `json:"components"`
	Edges      list[edge]      `json:"edges"`
}

type finding struct {
	Level     level  `json:"level"`
	Code      string `json:"code"`
	Component string `json:"component"`
	Text      string `json:"text"`
	Detail    string `json:"detail"`
}

type component struct {
	Name string    `json:"name"`
	Kind gale.Kind `json:"kind"`
	figures
	Tasks             list[figures]        `json:"tasks"`
	Bottleneck        bool                 `json:"bottleneck"`
	Skew              float64              `json:"skew"`
	TimedOut          int64                `json:"timed_out"`
	Latency           latency              `json:"latency_seconds"`
	Errors            list[recentError]    `json:"errors"`
	Oldest            list[pendingMessage] `json:"oldest"`
	DeadLetters       int64                `json:"dead_letters"`
	RecentDeadLetters list[deadLetter]     `json:"recent_dead_letters"`
	Lanes             list[lane]           `json:"lanes"`
}

type figures struct {
	Emitted      int64            `json:"emitted"`
	Acked        int64            `json:"acked"`
	Failed       int64            `json:"failed"`
	Skipped      int64            `json:"skipped"`
	Pending      int64            `json:"pending"`
	Retrying     int64            `json:"retrying"`
	PendingLimit int64            `json:"pending_limit"`
	Queued       int64            `json:"queued"`
	QueueFill    float64          `json:"queue_fill"`
	Busy         float64          `json:"busy"`
	Outage       string           `json:"outage"`
	Gauges       map[string]gauge `json:"gauges"`

	hung string // shown as a finding
}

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

type deadLetter struct {
	Time   time.Time `json:"time"`
	Origin string    `json:"origin"`
	Cause  string    `json:"cause"`
}

type lane struct {
	Name      string      `json:"name"`
	Committed int64       `json:"committed_txid"`
	Commits   int64       `json:"commits"`
	Replays   int64       `json:"replays"`
	Open      list[batch] `json:"open"`
}

type batch struct {
	TxID    int64   `json:"txid"`
	Attempt int64   `json:"attempt"`
	Phase   string  `json:"phase"`
	Age     float64 `json:"age_seconds"`
	Cause   string  `json:"cause"`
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
