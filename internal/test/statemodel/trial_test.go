package statemodel

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
)

var seeds = flag.Int("seeds", 12, "trials of each kind")

// record has its time in whole units, so that many fall on bounds.
type record struct {
	ID  int
	Key string
	At  int64
}

const lateness = 4 // units

type trial struct {
	*testing.T
	random *rand.Rand
	unit   time.Duration
	origin time.Time
	inputs [][]record // of each source
}

func (tr *trial) time(units int64) time.Time { return tr.origin.Add(time.Duration(units) * tr.unit) }
func (tr *trial) units(t event.Time) int64   { return int64(t.UTC().Sub(tr.origin) / tr.unit) }

func eachTrial(t *testing.T, sources int, test func(*trial)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr := &trial{T: t, random: rand.New(rand.NewPCG(uint64(seed), 16)), unit: time.Second, origin: time.Unix(0, 0)}
			for source := range sources {
				disorder, now := 1+tr.random.Int64N(2*lateness), int64(-40)
				var records []record
				for i := range 60 {
					now += tr.random.Int64N(3) + int64(tr.random.IntN(20)/19*15)
					records = append(records, record{1000*source + i, string(rune('a' + tr.random.IntN(3))), now - tr.random.Int64N(disorder)})
				}
				tr.inputs = append(tr.inputs, records)
			}
			test(tr)
		})
	}
}

// onTime returns a source's records that are not late, by time and place.
func (tr *trial) onTime(source int) (records []record) {
	newest := tr.inputs[source][0].At
	for _, r := range tr.inputs[source] {
		if newest = max(newest, r.At); r.At >= newest-lateness {
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return int(a.At - b.At) })
	return records
}

// compare runs a topology over the input, cut into runs, and compares what it commits with the model's.
func (tr *trial) compare(want []string, wire func(*gale.Topology, []state.Input[record], gale.BoltOption) gale.Input[string]) {
	store := &faultyStore{KeyedStore: txn.NewMemoryStore().(txn.KeyedStore), random: rand.New(rand.NewPCG(tr.random.Uint64(), 1))}
	byTxID := map[int64][]string{}
	synctest.Test(tr.T, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC)))
		cuts := make([]int, len(tr.inputs))
		for runs := 1 + tr.random.IntN(3); runs > 0; runs-- {
			topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
			var inputs []state.Input[record]
			var letters []gale.Input[gale.DeadLetter]
			for i, records := range tr.inputs {
				options := []gale.SpoutOption{txn.BatchSize(1 + tr.random.IntN(40))}
				if cuts[i] += tr.random.IntN(len(records) - cuts[i] + 1); runs == 1 {
					cuts[i], options = len(records), append(options, txn.Final())
				}
				if i > 0 {
					options = []gale.SpoutOption{txn.InLaneOf("0")}
				}
				source := txn.Timed(txn.FromSlice(records[:cuts[i]]), func(r record) time.Time { return tr.time(r.At) }, lateness*tr.unit)
				in := txn.AddSpout(topology, fmt.Sprint(i), store, source, options...)
				shuffled := gale.AddBasicBolt(topology, fmt.Sprint("shuffle", i), in.Shuffle(),
					state.Each(func(r record, emit func(record)) error { emit(r); return nil }), gale.Parallelism(2))
				inputs = append(inputs, state.ByKey(shuffled, func(r record) string { return r.Key }))
				letters = append(letters, txn.DeadLetters.Of(in).Global())
			}
			late := gale.Convert(gale.Merge(letters...), func(gale.DeadLetter) string { return "late" })
			results := gale.Merge(wire(topology, inputs, gale.Parallelism(1+tr.random.IntN(3))), late)
			txn.AddCommitter(topology, "collect", results, txn.PerAttempt(func(a txn.Attempt) *collector {
				return &collector{keep: func(lines []string) { byTxID[a.TxID] = lines }}
			}))
			if err := topology.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	})
	var got []string
	for _, lines := range byTxID {
		got = append(got, lines...)
	}
	for source, records := range tr.inputs {
		want = append(want, slices.Repeat([]string{"late"}, len(records)-len(tr.onTime(source)))...)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || len(want) < 3 {
		tr.Errorf("got  %q\nwant %q", got, want)
	}
}

// shown adds a Func with a cache that is tiny in some trials, and shows each of its results as a line.
func shown[In, S, Out any](tr *trial, t *gale.Topology, in state.Input[In], f state.Func[In, S, Out], option gale.BoltOption, show func(Out) string) gale.Input[string] {
	f.CacheBytes = tr.random.IntN(2) * 300
	return gale.Convert(state.Values(state.Add(t, "f", in, f, option)), show)
}

type collector struct {
	lines []string
	keep  func([]string)
}

func (c *collector) Execute(_ context.Context, line string, _ *gale.Emitter[gale.None]) error {
	c.lines = append(c.lines, line)
	return nil
}

func (c *collector) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	c.keep(c.lines)
	return nil
}

// faultyStore fails each step of a commit now and then.
type faultyStore struct {
	txn.KeyedStore
	mu     sync.Mutex
	random *rand.Rand
}

func (s *faultyStore) fault() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.random.IntN(15) == 0 {
		return gale.Outage(errors.New("injected"))
	}
	return nil
}

func (s *faultyStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	if err := s.fault(); err != nil {
		return nil, err
	}
	tx, err := s.KeyedStore.Begin(ctx, commit)
	if err != nil {
		return nil, err
	}
	return faultyTx{tx.(txn.KeyedTx), s}, nil
}

type faultyTx struct {
	txn.KeyedTx
	store *faultyStore
}

func (tx faultyTx) Rows(ctx context.Context, space txn.Space, keys []string) ([]txn.KeyRow, error) {
	rows, err := tx.KeyedTx.Rows(ctx, space, keys)
	return rows, errors.Join(err, tx.store.fault())
}

func (tx faultyTx) Write(ctx context.Context, space txn.Space, changes txn.KeyChanges) error {
	return errors.Join(tx.KeyedTx.Write(ctx, space, changes), tx.store.fault())
}

func (tx faultyTx) Commit(ctx context.Context) error {
	if err := tx.store.fault(); err != nil {
		return errors.Join(err, tx.Rollback(ctx))
	}
	return errors.Join(tx.KeyedTx.Commit(ctx), tx.store.fault())
}
