package engine

import (
	"slices"
	"sync"
)

// sendDrainPasses tells Drainers that input is dry, each time a spout runs dry or a
// Drainer gets more tuples, until the spouts are done.
func (r *run) sendDrainPasses(spoutsDone <-chan struct{}) {
	for !delivers(spoutsDone) {
		select {
		case <-r.drainBell:
			r.drainPass(spoutsDone)
		case <-spoutsDone:
			return
		case <-r.ctx.Done():
			return
		}
	}
}

// drainPass goes once through the bolts that have no new input coming and lead to
// a Drainer. A bolt is asked when all its sources have answered, and a task
// answers once it has executed what it was sent, drained, and flushed.
func (r *run) drainPass(spoutsDone <-chan struct{}) {
	var all sync.WaitGroup
	passed := map[*node]chan struct{}{}
	for _, bolt := range r.bolts {
		var sources []chan struct{}
		dry := bolt.leadsToDrainer()
		for _, e := range bolt.inputs {
			if e.source.isSpout() {
				dry = dry && !slices.ContainsFunc(e.source.tasks, func(t *Task) bool { return !t.dry.Load() })
			} else {
				dry = dry && passed[e.source] != nil
				sources = append(sources, passed[e.source])
			}
		}
		if !dry {
			continue
		}
		done := make(chan struct{})
		passed[bolt] = done
		all.Go(func() {
			for _, source := range sources {
				<-source
			}
			r.askToDrain(bolt, spoutsDone)
			close(done)
		})
	}
	all.Wait()
}

func (n *node) leadsToDrainer() bool {
	return n.drains.Load() || slices.ContainsFunc(n.reach, func(n *node) bool { return n.drains.Load() })
}

// askToDrain gives up once the spouts are done, as each bolt is then told in its turn to end.
func (r *run) askToDrain(bolt *node, spoutsDone <-chan struct{}) {
	if r.aborted() || delivers(spoutsDone) {
		return
	}
	answers := make(chan struct{}, len(bolt.tasks))
	for _, t := range bolt.tasks {
		t.passes <- answers
		t.bell.Ring()
	}
	for range bolt.tasks {
		select {
		case <-answers:
		case <-spoutsDone:
			return
		case <-r.ctx.Done():
			return
		}
	}
}
