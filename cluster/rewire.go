package cluster

import (
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/txn"
)

// rewire puts a sender and a receiver in place of each crossing's edges.
func (w *worker) rewire(t *gale.Topology) {
	for _, c := range w.crossings {
		inherited := (*engine.Topology)(t).Inherit(w.origins[c.bolt]...)
		if c.batched {
			w.addBatchSenders(t, c)
			prepare := func(task gale.Task) (*batchReceiver, error) { return w.newBatchReceiver(task, c) }
			source := txn.Partitioned(prepare)
			if w.connection.AllowLostState {
				source = txn.Opaque(prepare)
			}
			c.splice(t, txn.AddSpout(t, c.receiver(), w.storeOf(c.receiver()), source, inherited, gale.Parallelism(1)))
			continue
		}
		w.owners[c.bolt] = newOwners(c)
		in, tasks := c.tap(t, func(edge) bool { return true })
		gale.AddBolt(t, c.bolt+"/send", in, func(task gale.Task) (*sender, error) { return w.newSender(task, c) }, tasks)
		c.splice(t, gale.AddSpout(t, c.receiver(), func(task gale.Task) (*receiver, error) { return w.newReceiver(task, c) }, inherited, gale.Parallelism(1)))
	}
	for stage := range w.stores {
		engine.Slot[txn.Store](stage).Set((*engine.Topology)(t), w.storeOf(stage))
	}
	(*engine.Topology)(t).OnPrepared(w.prepared)
}

func (w *worker) storeOf(stage string) txn.Store {
	if w.movesToKafka(stage) {
		return w.state
	}
	return w.stores[stage]
}

// addBatchSenders adds a committer to each stage that leads into the crossing.
func (w *worker) addBatchSenders(t *gale.Topology, c *crossing) {
	var stages []string
	for _, e := range c.edges {
		stage, name := w.stages[e.From], c.bolt+"/send"
		if slices.Contains(stages, stage) {
			continue
		}
		if stages = append(stages, stage); len(stages) > 1 {
			name = fmt.Sprint(name, "-", len(stages))
		}
		in, tasks := c.tap(t, func(e edge) bool { return w.stages[e.From] == stage })
		txn.AddCommitter(t, name, in, func(task gale.Task) (func(txn.Attempt) batchSender, error) {
			return w.newBatchSenders(task, c, stage)
		}, tasks)
	}
}
