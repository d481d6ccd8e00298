package gale

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale/gale/internal/engine"
)

// A Report is figures that a task adds to its component's stats: a [StateStats],
// an [OutboxStats] or a [MissingInput].
type Report interface{ addTo(*ComponentStats) }

// Report publishes r in place of the task's last report with the same key, such as a lane's
// name. A nil r withdraws that one. It takes a lock, so call it for a batch and not for a record.
// Slices in r must not be changed afterwards.
func (t Task) Report(key string, r Report) {
	if task := engine.TaskOf(t); task != nil {
		task.Report(key, r)
	}
}

// StateStats describes a stateful bolt's keys. A component's is the sum of its tasks' reports.
type StateStats struct {
	// What is stored, by earlier runs too.
	Keys    int64
	Bytes   int64 // of keys and values
	Windows int64 // open
	Timers  int64

	CacheBytes  int64
	CacheHits   int64 // keys looked up in this run without asking the store
	CacheMisses int64

	Hottest []HotKey // the keys with the most records lately, most first; at most 10
}

// HotKey is a key with many records.
type HotKey struct {
	Key     string // as a person would write it
	Records int64
}

const hottestKeys = 10

func (s StateStats) addTo(c *ComponentStats) {
	sum := cmp.Or(c.State, new(StateStats))
	sum.Keys += s.Keys
	sum.Bytes += s.Bytes
	sum.Windows += s.Windows
	sum.Timers += s.Timers
	sum.CacheBytes += s.CacheBytes
	sum.CacheHits += s.CacheHits
	sum.CacheMisses += s.CacheMisses
	hottest := append(sum.Hottest, s.Hottest...) // no two reports have the same key
	slices.SortFunc(hottest, func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), cmp.Compare(a.Key, b.Key))
	})
	sum.Hottest, c.State = hottest[:min(len(hottest), hottestKeys)], sum
}

// OutboxStats describes the effects that one lane has committed for one destination.
type OutboxStats struct {
	Name string // of the destination, as the user knows it, and without secrets
	Lane string

	Backlog   int64     // committed and not delivered, by earlier runs too
	Limit     int64     // the lane waits while Backlog is at this; 0 if there is none
	Oldest    time.Time // when the first of the backlog was committed; zero without one
	Delivered int64     // in this run

	LastError   string // of a delivery, without secrets; it stays when a later one succeeds
	LastErrorAt time.Time
	Failing     bool // nothing has been delivered since
}

func (o OutboxStats) addTo(c *ComponentStats) { c.Outboxes = append(c.Outboxes, o) }

// MissingInput names what a spout waits for and does not find, such as a path that matches no file.
type MissingInput []string

func (m MissingInput) addTo(c *ComponentStats) { c.Missing = append(c.Missing, m...) }
