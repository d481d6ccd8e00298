package multilang

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

// A subprocess replays its own failed messages. Once it has crashed it cannot, and
// its successor does not know their ids, so the spout replays them in its place.

const orphanAttempts = 6

// orphan is a failed message of a subprocess that has gone.
type orphan struct {
	id    ID
	cause error
	due   time.Time
}

// adopt needs s.mu.
func (s *spoutHost) adopt(id ID, cause error) {
	if id.emission == nil || errors.Is(cause, gale.ErrStopped) { // the run ends with an error already
		return
	}
	if id.replays++; !errors.Is(cause, gale.ErrOutage) {
		id.failures++
	}
	s.orphans = append(s.orphans, orphan{id, cause, time.Now().Add(backoff.Outage(id.replays))})
}

// replayOrphans emits those that are due, or all if the spout is stopping, and returns how soon the next is. It needs s.mu.
func (s *spout[T]) replayOrphans(out *gale.SpoutOutput[T, ID], all bool) (next time.Duration) {
	now := time.Now()
	s.orphans = slices.DeleteFunc(s.orphans, func(o orphan) bool {
		e := o.id.emission
		switch wait := o.due.Sub(now); {
		case o.id.failures >= orphanAttempts || errors.Is(o.cause, gale.ErrPermanent):
			o.id.emission = nil
			out.Reject(reflect.ValueOf(e.value).Elem().Interface(), o.id, o.cause)
		case wait <= 0 || all:
			e.stream.emitFromSpout(s.task, e, &o.id)
		default:
			if next == 0 || wait < next {
				next = wait
			}
			return false
		}
		return true
	})
	return next
}

func (s *spoutHost) orphansLeft() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.orphans) == 0 {
		return nil
	}
	first := s.orphans[0]
	return fmt.Errorf("multilang: %w before %d failed messages of a crashed subprocess were replayed, among them %.200s: %w", gale.ErrStopped, len(s.orphans), first.id, first.cause)
}
