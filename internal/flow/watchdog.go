package flow

import "time"

const (
	// FlushEvery is how often a busy task should flush between chunks.
	FlushEvery = time.Millisecond
	// watchEvery bounds, at twice its value, how long a write can stay behind.
	watchEvery = 2 * time.Millisecond
	// A task held up by a full queue is not slow; it gets this many rounds' grace.
	blockedRounds = 10

	// A slow task counts as fast again after quickRun steps in a row that each took less than quickStep.
	quickStep = 100 * time.Microsecond
	quickRun  = 8
)

// watchdog sends what a task has left behind when the task stops flushing, and
// then marks it slow. Its timer runs only while the task is busy and fast.
type watchdog struct {
	timer     *time.Timer
	armed     bool
	heartbeat bool // the writer flushed since the last round
	silent    int  // rounds since then
	idle      bool
	stopped   bool
}

// pace is the writer's record of how quickly its last steps came.
type pace struct {
	last  time.Time
	quick int
}

// Slow reports whether the task should return to its loop, and call Pace, after
// the current call to user code. Only Pace resets it, so a call that ends in a
// burst of quick emits cannot hide how long it took. Any goroutine may call it.
func (b *Outbox) Slow() bool { return b.lookUp.Load() }

// Eager reports whether the task is slow, and sends each write at once. Any goroutine may call it.
func (b *Outbox) Eager() bool { return b.eager.Load() }

func (b *Outbox) markSlow() {
	b.lookUp.Store(true)
	b.eager.Store(true)
}

// Pace flushes between calls to user code.
func (b *Outbox) Pace() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.step()
	b.lookUp.Store(b.eager.Load())
}

// step flushes under mu, and notices when a slow task has become fast.
func (b *Outbox) step() {
	b.collect(true)
	if !b.eager.Load() || b.watchdog.stopped {
		return
	}
	now := time.Now()
	if b.pace.quick++; now.Sub(b.pace.last) >= quickStep {
		b.pace.quick = 0
	}
	b.pace.last = now
	if b.pace.quick >= quickRun {
		b.pace.quick = 0
		b.eager.Store(false)
		b.arm()
	}
}

// Rest flushes for a task that has run out of work.
func (b *Outbox) Rest() {
	b.rests++
	b.Park()
}

// Park is Rest for a task that may have more work at once.
func (b *Outbox) Park() {
	b.mu.Lock()
	b.collect(true)
	b.watchdog.idle = true
	b.mu.Unlock()
}

// Wake ends a Rest. Any goroutine may call it.
func (b *Outbox) Wake() {
	b.mu.Lock()
	b.watchdog.idle = false
	if !b.eager.Load() {
		b.arm()
	}
	b.mu.Unlock()
}

// Guard has the watchdog look after a write that a slow task does not send at once.
func (b *Outbox) Guard() {
	b.mu.Lock()
	b.arm()
	b.mu.Unlock()
}

// Stop ends the watchdog and marks the task slow for good, so that it looks up
// after its current call. Any goroutine may call it.
func (b *Outbox) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchdog.stopped = true
	b.markSlow()
	if b.watchdog.timer != nil {
		b.watchdog.timer.Stop()
	}
}

func (b *Outbox) arm() {
	w := &b.watchdog
	if w.armed || w.stopped {
		return
	}
	w.armed = true
	if w.timer == nil {
		w.timer = time.AfterFunc(watchEvery, b.watch)
	} else {
		w.timer.Reset(watchEvery)
	}
}

func (b *Outbox) watch() {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := &b.watchdog
	w.armed = false
	if w.idle || w.stopped {
		return
	}
	b.lookUp.Store(true)
	if w.heartbeat {
		w.heartbeat, w.silent = false, 0
		b.arm()
		return
	}
	w.silent++
	wasSlow := b.eager.Load()
	if !b.Waits.Running() || w.silent > blockedRounds {
		b.markSlow()
	}
	// A write can race with the flag, so rounds go on until one that began with
	// the flag set finds nothing.
	if b.collect(false) || !wasSlow {
		b.arm()
	}
}
