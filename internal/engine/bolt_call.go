package engine

import "context"

// taskCall is a call that another goroutine wants made on a bolt's task.
type taskCall struct {
	after uint64 // when so many tuples are finished
	drain bool
	call  func(index int, instance any) error
	done  chan<- struct{}
}

var inTaskCall = new("a call about its partitions")

// CallBolt has every task of a bolt in t's run call f with its index and instance,
// between calls, once it has executed all that was sent to it so far. If drain is
// set, Drain comes first. An error is handled as one from Tick. It waits until all
// are done or ctx ends.
func (t *Task) CallBolt(ctx context.Context, bolt string, drain bool, f func(index int, instance any) error) error {
	tasks := t.run.byName[bolt].tasks
	done := make(chan struct{}, len(tasks))
	for _, t := range tasks {
		t.reports.Lock()
		t.taskCalls = append(t.taskCalls, taskCall{t.queue.Pushed(), drain, f, done})
		t.hasTaskCalls.Store(true)
		t.reports.Unlock()
		t.bell.Ring()
	}
	for range tasks {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		case <-t.run.ctx.Done():
			return ErrStopped
		}
	}
	return nil
}

func (b *boltTask) makeTaskCalls() {
	for b.hasTaskCalls.Load() && !b.run.aborted() {
		b.reports.Lock()
		c := b.taskCalls[0]
		due := b.queue.Finished() >= c.after
		if due {
			b.taskCalls = b.taskCalls[1:]
			b.hasTaskCalls.Store(len(b.taskCalls) > 0)
		}
		b.reports.Unlock()
		if !due {
			return
		}
		if c.drain {
			b.tellDry()
			b.toldOnce = false // input is not dry, so more tuples ask for no drain pass
		}
		if !b.run.aborted() {
			b.callOptional(inTaskCall, func() error { return c.call(b.Index, b.instance) })
		}
		b.driver.exclusively(b.box.Flush)
		c.done <- struct{}{}
	}
}
