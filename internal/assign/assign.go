// Package assign is the life of a partition in a process, for plain and for
// transactional topologies: it is listed, it runs, it is told to leave, and it is released.
package assign

import (
	"io"
	"sync/atomic"
	"time"
)

const pollInterval = 50 * time.Millisecond

// Loop keeps a goroutine for each partition that this process has.
// List and Released are called on the goroutine of [Loop.Follow].
type Loop[P comparable] struct {
	// List returns the partitions that this process has now. With a bare [io.EOF] and none,
	// it is not called again. After any other error the partitions stay as they are.
	List func() ([]P, error)
	// Run has a partition until leave is closed and it has finished its open work. It may
	// return earlier, with true if the partition's input has ended.
	Run func(partition P, leave <-chan struct{}) (finished bool)
	// Released follows Run, once the partition is no longer listed. Only then can it run again.
	Released func(partition P, ending bool)
	// Wake, which may be nil, says that the list may have changed. It is also polled.
	Wake <-chan struct{}
}

type running struct {
	leave    chan struct{}
	leaving  bool
	returned atomic.Bool
	finished bool // set before returned
}

// Follow returns when the list has ended or all that are listed have finished, and all are released.
func (l Loop[P]) Follow() {
	all, returns := map[P]*running{}, make(chan struct{}, 1)
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for ending := false; ; {
		var listed []P
		var err error
		if !ending {
			listed, err = l.List()
			if err == io.EOF { //nolint:errorlint // a broken connection's error may wrap it
				ending, err = len(listed) == 0, nil
			}
		}
		if err == nil {
			finished := l.retire(all, listed, ending)
			for _, partition := range listed {
				if all[partition] == nil {
					all[partition] = l.start(partition, returns)
				}
			}
			ending = ending || finished > 0 && finished == len(listed)
		}
		if ending && len(all) == 0 {
			return
		}
		select {
		case <-poll.C:
		case <-l.Wake:
		case <-returns:
		}
	}
}

// retire lets go of the partitions that are not listed, and counts the others that have finished.
func (l Loop[P]) retire(all map[P]*running, listed []P, ending bool) (finished int) {
	stays := make(map[P]bool, len(listed))
	for _, partition := range listed {
		stays[partition] = true
	}
	for partition, r := range all {
		if !stays[partition] && !r.leaving {
			r.leaving = true
			close(r.leave)
		}
		switch {
		case !r.returned.Load():
		case r.leaving:
			delete(all, partition)
			l.Released(partition, ending)
		case r.finished:
			finished++
		}
	}
	return finished
}

func (l Loop[P]) start(partition P, returns chan<- struct{}) *running {
	r := &running{leave: make(chan struct{})}
	go func() {
		r.finished = l.Run(partition, r.leave)
		r.returned.Store(true)
		select {
		case returns <- struct{}{}:
		default:
		}
	}()
	return r
}
