package job

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// This file has what stateful bolts need on a cluster.

var errSpreadState = errors.New("the job's state is spread over workers, which a replay cannot reach; write the record to the input topic again, and drop the letter")

// spreadsState goes by the settings alone.
func (b *builder) spreadsState() bool {
	return b.settings.Cluster != nil && slices.ContainsFunc(b.all, (*component).keepsState)
}

func (b *builder) stateOptions() (options []cluster.Option) {
	if !b.spreadsState() {
		return nil
	}
	for _, c := range b.all {
		if c.keyed != nil && c.stage == rankingOf(c) && len(c.topOf().Per) == 0 {
			options = append(options, cluster.Partitions(1, c.stage))
		}
		if c.keepsOwners() && !slices.Contains(b.settings.Cluster.Cross, c.name) {
			options = append(options, cluster.Local(c.name))
		}
	}
	return append(options, cluster.Codec(record.AppendStamped, record.DecodeStamped))
}

// keepsOwners reports whether a table's key has all the fields by which the stateful bolt that feeds it is spread.
func (c *component) keepsOwners() bool {
	sink, ok := c.own.(*sqlSettings)
	if !ok || len(c.inputs) != 1 || c.inputs[0].source.keyed == nil {
		return false
	}
	var by []string
	source := c.inputs[0].source
	switch s := source.own.(type) {
	case *aggregateSettings:
		return true
	case *windowSettings:
		if by = s.By; s.Top != nil {
			by = append(slices.Clip(s.Top.Per), source.keyed.bounds[0].Name)
		}
	case *dedupeSettings:
		by = s.By
	case *joinSettings:
		for _, on := range s.On {
			by = append(by, on.Name)
		}
	}
	return !slices.ContainsFunc(by, func(name string) bool { return !slices.Contains(sink.Key, name) })
}

func rankingOf(c *component) string { return c.name + "/top" }

func (c *component) topOf() *topSettings { return c.own.(*windowSettings).Top }

// rankAcrossLanes takes the best of each lane's keys, and ranks them again once every lane has closed their window.
func (c *component) rankAcrossLanes(best gale.Stream[record.Record], out record.Schema, r ranking) gale.Stream[record.Record] {
	if !c.clustered() || r.n == 0 || c.keyed.bounds == nil {
		return best
	}
	c.stage, r.having = rankingOf(c), nil
	keys := new(keyed.Keys)
	keys.Keys = slices.Delete(slices.Clone(r.within), 1, 2) // the start names the window
	bolt := keyed.Bolt{Topology: c.t, Name: c.stage, StateName: c.stateName() + "/top", Meaning: c.keyed.meaning, Parallelism: gale.Parallelism(1)}
	held := bolt.Hold(keyed.Input{
		Records: best.ByKey(keys.Group), Keys: keys, Packer: keyed.NewPacker(out),
	})
	unplaced := gale.Convert(held.Outcomes, func(o keyed.Outcome) keyed.Outcome {
		o.Values = o.Values[:len(o.Values)-1]
		return o
	})
	c.collectRejects(held.Stream, out)
	return txn.AddBatchBolt(c.t, c.name+"/ranks", unplaced, txn.PerAttempt(func(txn.Attempt) *results { return &results{ranking: r, schema: out} }))
}

// lettersOut returns a component's dead letters. Those of a timed spout have its bare records, which could not cross.
func (c *component) lettersOut(stream gale.AnyStream) gale.Stream[gale.DeadLetter] {
	letters, name := txn.DeadLetters.Of(stream), c.name+"/letters"
	if !c.clustered() || c.spout == nil || c.refused == nil || c.outlets[gale.DefaultStream] != nil {
		return letters
	}
	return gale.AddBasicBolt(c.t, name, letters.Global(), gale.Func(func(_ context.Context, dead gale.DeadLetter, out *gale.Emitter[gale.DeadLetter]) error {
		if r, ok := recordIn(c.refused(dead.Value)); ok {
			dead.Value = refusedRecord{r}
		}
		out.Emit(dead)
		return nil
	}))
}

// forgetting keeps the text that was parsed from crossing with its fields. Only a replay would need it.
func forgetting(newBolt func() *parser, slot int) func() *parser {
	return func() *parser {
		p := newBolt()
		p.forget = []int{slot}
		return p
	}
}
