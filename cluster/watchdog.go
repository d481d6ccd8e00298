package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

// ErrHung matches the error of a worker that gave its partitions up because a call
// did not return. That call's goroutine may still be there, so end the process.
var ErrHung = errors.New("the worker hangs")

func (w *worker) patience() time.Duration {
	if w.hangTimeout != nil {
		return *w.hangTimeout
	}
	if w.longestTimeout == 0 {
		return 2 * time.Minute
	}
	return max(4*w.longestTimeout, 30*time.Second)
}

// watch ends the run if a task stays in one call. A group cannot see that, since
// heartbeats go on. It counts looks and not time, so a freeze of the whole process is no hang.
func (w *worker) watch(task *engine.Task, patience time.Duration) {
	const looks = 20
	type sighting struct {
		beat  uint64
		times int
	}
	ticker := time.NewTicker(max(patience/looks, time.Millisecond))
	defer ticker.Stop()
	var seen map[string]sighting
	for started := false; ; {
		select {
		case <-w.running.Done():
			return
		case <-ticker.C:
		}
		if started = started || w.topology.Stats().State != gale.StateStarting; !started {
			continue
		}
		beats := map[string]uint64{}
		for _, p := range task.Pulses() {
			if !p.Outage {
				beats[fmt.Sprintf("task %d of %q has been in %s", p.Index, p.Component, p.Call)] = p.Beat
			}
		}
		for topic, since := range w.member.Decoding() {
			beats[fmt.Sprintf("the source of topic %q has been in its decoder", topic)] = uint64(since)
		}
		now := map[string]sighting{}
		for who, beat := range beats {
			s := sighting{beat: beat}
			if last, ok := seen[who]; ok && last.beat == beat {
				s.times = last.times + 1
			}
			if now[who] = s; s.times == looks {
				task.Abort(fmt.Errorf("cluster: %w, and gives its partitions up: %s for %v; make the call return, or allow more with HangTimeout", ErrHung, who, patience))
				return
			}
		}
		seen = now
	}
}
