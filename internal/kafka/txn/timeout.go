package txn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The brokers abort a transaction that outlives its timeout, and refuse a timeout
// above a limit that clients cannot read. It is also how long a dead worker holds up
// readers if nobody claims its lane. So it starts short, and doubles or halves as needed.
const (
	firstTimeout = time.Minute
	leastTimeout = time.Second
)

// errTooSlow is no outage: waiting will not help.
var errTooSlow = errors.New("the brokers allow no longer one; raise their transaction.max.timeout.ms, or make batches smaller")

func (s *Store) transactionTimeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.timeout
}

// shorten notes a timeout that was refused, and reports whether there is another to try.
func (s *Store) shorten(refused time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refused/2 < leastTimeout {
		return false
	}
	s.timeout, s.refused = min(s.timeout, refused/2), min(cmp.Or(s.refused, refused), refused)
	return true
}

// outlived names the timeout in the error of a transaction that the brokers may have aborted for its age.
func (s *Store) outlived(err error, took, timeout time.Duration) error {
	aborted := slices.ContainsFunc([]error{kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidTxnState, kerr.TransactionAbortable},
		func(target error) bool { return errors.Is(err, target) })
	if !aborted || took < timeout {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err = fmt.Errorf("the commit took %v, and its transaction timeout is %v: %w", took.Round(time.Millisecond), timeout, err)
	if s.refused != 0 && 2*timeout >= s.refused {
		return fmt.Errorf("%w; %w", err, errTooSlow)
	}
	s.timeout = max(s.timeout, 2*timeout)
	return fmt.Errorf("%w; trying again with %v", err, s.timeout)
}
