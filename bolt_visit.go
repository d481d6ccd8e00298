package gale

import "context"

// visit is a call that another goroutine wants made on a bolt's task.
type visit struct {
	after uint64 // when so many tuples are finished
	drain bool
	call  func(index int, instance any) error
	done  chan<- struct{}
}

var inVisit = new("a call about its partitions")

func (r *run) visit(ctx context.Context, bolt *node, drain bool, call func(int, any) error) error {
	done := make(chan struct{}, len(bolt.tasks))
	for _, t := range bolt.tasks {
		t.reports.Lock()
		t.visits = append(t.visits, visit{t.queue.Pushed(), drain, call, done})
		t.visited.Store(true)
		t.reports.Unlock()
		t.bell.Ring()
	}
	for range bolt.tasks {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		case <-r.ctx.Done():
			return ErrStopped
		}
	}
	return nil
}

func (b *boltTask) receiveVisits() {
	for b.visited.Load() && !b.run.aborted() {
		b.reports.Lock()
		v := b.visits[0]
		due := b.queue.Finished() >= v.after
		if due {
			b.visits = b.visits[1:]
			b.visited.Store(len(b.visits) > 0)
		}
		b.reports.Unlock()
		if !due {
			return
		}
		if v.drain {
			b.tellDry()
			b.toldOnce = false // input is not dry, so more tuples ask for no wave
		}
		if !b.run.aborted() {
			b.callOptional(inVisit, func() error { return v.call(b.info.Index, b.instance) })
		}
		b.driver.exclusively(b.box.Flush)
		v.done <- struct{}{}
	}
}
