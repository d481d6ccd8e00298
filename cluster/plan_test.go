package cluster_test

import (
	"context"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

// nowhere is never dialled: what uses it is refused first.
var nowhere = kafka.Connection{Brokers: []string{"127.0.0.1:1"}}

type idle struct{}

func (idle) Execute(context.Context, int64, *gale.Emitter[int64]) error { return nil }
func (idle) FinishBatch(context.Context, *gale.Emitter[int64]) error    { return nil }

var newIdle = txn.PerAttempt(func(txn.Attempt) idle { return idle{} })

func plainWith[T any](group func(gale.Stream[T]) gale.Input[T]) *gale.Topology {
	t := newTopology()
	gale.AddBasicBolt(t, "bolt", group(gale.AddSpout(t, "in", gale.FromSeq(slices.Values([]T{})))), each(ignore[T]))
	return t
}

func byKey(s gale.Stream[int64]) gale.Input[int64] { return s.ByKey(gale.IntKey) }

func batchesWith(store txn.Store, wire func(*gale.Topology, gale.Stream[int64])) *gale.Topology {
	t := newTopology()
	wire(t, txn.AddSpout(t, "in", store, txn.FromSlice([]int64{})))
	return t
}

func oneCommitter(t *gale.Topology, in gale.Stream[int64]) {
	txn.AddCommitter(t, "bolt", byKey(in), newIdle)
}

func TestWhatCrosses(t *testing.T) {
	type stream = gale.Stream[int64]
	local, cross := cluster.Local("bolt"), cluster.Cross("bolt")
	for name, c := range map[string]struct {
		topology *gale.Topology
		options  []cluster.Option
		crosses  bool
	}{
		"key":           {plainWith(byKey), nil, true},
		"global":        {plainWith(stream.Global), nil, true},
		"shuffle":       {plainWith(stream.Shuffle), nil, false},
		"partial key":   {plainWith(func(s stream) gale.Input[int64] { return s.PartialKey(gale.IntKey) }), nil, false},
		"local key":     {plainWith(byKey), []cluster.Option{local}, false},
		"local all":     {plainWith(stream.All), []cluster.Option{cluster.Local("bolt", "in")}, false},
		"cross shuffle": {plainWith(stream.Shuffle), []cluster.Option{cross}, true},
		"batches":       {batchesWith(txn.NewMemoryStore(), oneCommitter), nil, false},
		"cross batches": {batchesWith(txn.NewMemoryStore(), oneCommitter), []cluster.Option{cross}, true},
		"batches that commit apart": {batchesWith(txn.NewMemoryStore(), func(t *gale.Topology, in stream) {
			after := txn.AddBatchBolt(t, "after", byKey(in), newIdle)
			txn.AddCommitter(t, "bolt", gale.Merge(in.Shuffle(), after.Shuffle()), newIdle)
		}), []cluster.Option{cluster.Cross("after")}, true},
	} {
		before, _ := c.topology.Plan()
		plan, err := cluster.Plan(c.topology, "app", c.options...)
		if _, crosses := plan.Component("bolt/receive"); err != nil || crosses != c.crosses {
			t.Errorf("%s: crosses is %v, %v", name, crosses, err)
		}
		if after, _ := c.topology.Plan(); !reflect.DeepEqual(before, after) {
			t.Errorf("%s: the topology is left as %v", name, after)
		}
	}
}

func TestRefusals(t *testing.T) {
	type stream = gale.Stream[int64]
	type options = []cluster.Option
	for _, c := range []struct {
		topology *gale.Topology
		options  options
		want     []string
	}{
		{plainWith(stream.All), nil, []string{`"all"`, `Local("bolt", "in")`}},
		{plainWith(stream.Direct), nil, []string{`"direct"`}},
		{plainWith(func(s stream) gale.Input[int64] {
			return s.Custom(func(gale.Task, []int) func(int64) []int { return nil })
		}), nil, []string{`"custom"`}},
		{plainWith(stream.All), options{cluster.Cross("bolt")}, []string{"cannot cross"}},
		{plainWith(gale.Stream[error].Global), nil, []string{"error is an interface", "Codec"}},
		{plainWith(byKey), options{cluster.Local("blot"), cluster.Cross("in"), cluster.OwnInput("bolt"), cluster.Local("bolt", "x"), nil},
			[]string{`Local names "blot"`, `Cross names "in"`, `OwnInput names "bolt"`, `from "x"`, "nil"}},
		{plainWith(byKey), options{cluster.Local("bolt"), cluster.Cross("bolt")}, []string{"both"}},
		{plainWith(stream.Shuffle), options{cluster.Partitions(3, "bolt")}, []string{"none of its inputs crosses"}},
		{plainWith(byKey), options{cluster.Partitions(0), cluster.SessionTimeout(0), cluster.HangTimeout(-time.Second), cluster.Codec[int](nil, nil)},
			[]string{"Partitions is 0", "SessionTimeout", "HangTimeout", "Codec for int"}},
	} {
		_, err := cluster.Plan(c.topology, "app", c.options...)
		wantError(t, err, c.want...)
	}
	_, err := cluster.Plan(plainWith(byKey), "my app")
	wantError(t, err, `name is "my app"`)
}

func TestWhatWorkersCannotShareIsRefusedBeforeAnyConnection(t *testing.T) {
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for topology, want := range map[*gale.Topology]string{
		plainWith(byKey): `OwnInput("in")`,
		batchesWith(txn.NewMemoryStore(), oneCommitter):         "this process's memory; use postgres.Open",
		batchesWith(db, oneCommitter):                           "SQLite file; use postgres.Open",
		batchesWith(kafka.NewStore(nowhere, "s"), oneCommitter): "kafka.Source",
	} {
		wantError(t, cluster.Run(t.Context(), topology, nowhere, "app"), want)
	}
	wantError(t, cluster.Run(t.Context(), plainWith(byKey), kafka.Connection{}, "app"), "no brokers")
}
