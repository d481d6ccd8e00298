package job

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

// BoltState is what a stateful bolt has committed. Its JSON is that of gale state.
type BoltState struct {
	Bolt   string `json:"bolt"`
	Keys   int64  `json:"keys"`
	Bytes  int64  `json:"bytes"`
	Timers int64  `json:"timers"`
	// Next is when its first timer is due: a time in RFC 3339, or words such as "the end of the input".
	Next      string    `json:"next,omitempty"`
	Watermark time.Time `json:"watermark,omitzero"`
	HeldBy    string    `json:"held_by,omitempty"` // the part of the input that is furthest behind
	Closed    bool      `json:"closed,omitempty"`  // by a final run
}

// KeyState is what a stateful bolt has committed for one key. Its JSON is that of gale state.
type KeyState struct {
	Bolt   string   `json:"bolt"`
	Key    string   `json:"key"`
	Timers []string `json:"timers"` // as [BoltState.Next]
	// Value is for people: its form follows the bolt's kind, and may change.
	Value json.RawMessage `json:"value"`
}

// eachStateful visits the stateful bolts, if the job has stored state.
func (j *Job) eachStateful(ctx context.Context, visit func(txn.KeyedStore, *component) error) error {
	return j.withStore(ctx, readOnly, func(s store) error {
		for _, c := range j.builder.all {
			if keys, ok := s.(txn.KeyedStore); ok && c.keyed != nil {
				if err := visit(keys, c); err != nil {
					return fmt.Errorf("job: bolt %q: %w", c.name, err)
				}
			}
		}
		return nil
	})
}

// Bolts describes the state of each bolt that keeps some. Like [Job.Lanes], it is safe while the job runs.
func (j *Job) Bolts(ctx context.Context) (bolts []BoltState, err error) {
	lanes, err := j.Lanes(ctx)
	if err != nil || len(lanes) == 0 {
		return nil, err
	}
	err = j.eachStateful(ctx, func(s txn.KeyedStore, c *component) error {
		sum, err := state.Summarize(ctx, s, j.topology.Name(), c.stateName())
		b := BoltState{Bolt: c.name, Keys: sum.Keys, Bytes: sum.Bytes, Timers: sum.Timers}
		if sum.Due != event.Never {
			b.Next = keyed.Instant(sum.Due)
		}
		if at := slices.IndexFunc(lanes, func(l txn.LaneState) bool { return l.Lane.Spout == c.sources[0].lane.name }); at >= 0 && err == nil {
			var t txn.LaneTime
			if t, err = lanes[at].Time(); !t.Watermark.IsZero() {
				b.Watermark, b.HeldBy = t.Watermark.UTC(), t.HeldBy
			}
			b.Closed = t.Closed
		}
		bolts = append(bolts, b)
		return err
	})
	return bolts, err
}

// Key returns a key's state in one bolt, or with no name in all that have it. A key of
// several fields is their values between commas, with \ before a comma or a \ of their own.
func (j *Job) Key(ctx context.Context, bolt, key string) (found []KeyState, err error) {
	var names []string
	for _, c := range j.builder.all {
		if c.keyed != nil {
			names = append(names, c.name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("job: no bolt of %q keeps state by key; its totals are in its tables", j.topology.Name())
	} else if bolt != "" && !slices.Contains(names, bolt) {
		return nil, fmt.Errorf("job: %q is no bolt that keeps state; %s", bolt, suggest.Hint(bolt, names))
	}
	err = j.eachStateful(ctx, func(s txn.KeyedStore, c *component) error {
		if bolt != "" && c.name != bolt {
			return nil
		}
		raw, err := state.ReadRaw(ctx, s, j.topology.Name(), c.stateName(), key)
		if raw == nil {
			return err
		}
		k := KeyState{Bolt: c.name, Key: key, Timers: []string{}}
		for _, at := range raw.Timers {
			k.Timers = append(k.Timers, keyed.Instant(at))
		}
		k.Value, err = c.showKey(ctx, s, raw)
		found = append(found, k)
		return err
	})
	return found, err
}

func (c *component) showKey(ctx context.Context, s txn.KeyedStore, raw *state.Raw) (json.RawMessage, error) {
	spaces, err := s.Spaces(ctx, c.settings.Name)
	if err != nil {
		return nil, err
	}
	var stored struct{ Meaning string }
	if json.Unmarshal(spaces[c.stateName()], &stored) != nil || stored.Meaning != c.keyed.meaning {
		return nil, fmt.Errorf("its state was stored for %q, and it has changed since; change it back, or rebuild the results", strings.TrimSpace(stored.Meaning))
	}
	v := keyed.Viewer{Left: keyed.NewPacker(c.taker(0).in), Right: keyed.NewPacker(c.taker(len(c.inputs) - 1).in)}
	if g := c.keyed.grouping; g != nil {
		v.Plan, v.Results = &g.plan, g.out.Fields[len(c.keyed.bounds):]
	}
	shown, err := v.Show(raw)
	if err != nil {
		return nil, fmt.Errorf("the key's state cannot be read: %w", err)
	}
	return json.Marshal(shown)
}
