package txnrun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/retry"
)

// ErrLeft ends a wait that a stopping lane need not sit out.
var ErrLeft = errors.New("txn: the lane is stopping")

// outlast calls f until it returns anything but an outage, which it shows under the name who.
func (l *lane) outlast(ctx context.Context, leave <-chan struct{}, who any, f func() error) error {
	defer l.coordinator.setOutage(who, nil)
	err := retry.Outages(ctx, func(cause error) { l.coordinator.setOutage(who, cause) }, func() error {
		err := f()
		if errors.Is(err, gale.ErrOutage) && isClosed(leave) {
			return ErrLeft
		}
		return err
	})
	if errors.Is(err, gale.ErrOutage) {
		return ctx.Err()
	}
	return err
}

// storeUse says whether a call to the store is part of a commit, or may have to wait for one.
type storeUse bool

const (
	inCommit     storeUse = true
	besideCommit storeUse = false
)

// persist is outlast for a call to the store.
func (l *lane) persist(ctx context.Context, leave <-chan struct{}, use storeUse, call func(context.Context) error) error {
	c, who := l.coordinator, new(int)
	return l.outlast(ctx, leave, who, func() error {
		defer c.watchStore(who, use)()
		return InTime(ctx, c.task.MessageTimeout, call)
	})
}

// slowStore is how long a store may be silent before it is shown as down, unless its commits take longer.
const slowStore = 5 * time.Second

// watchStore shows an outage if answered is not called soon, long before the call
// times out. Whoever passes who ends that outage.
func (c *coordinator) watchStore(who any, use storeUse) (answered func()) {
	patience := max(slowStore, 2*time.Duration(c.lastCommit.Load()))
	over, ended := make(chan struct{}), make(chan struct{})
	commits := c.commits.Load()
	timer := time.AfterFunc(patience, func() {
		defer close(ended)
		for use == besideCommit && (commits%2 == 1 || commits != c.commits.Load()) && !isClosed(over) {
			commits = c.commits.Load()
			_ = sleep(context.Background(), patience, over)
		}
		if !isClosed(over) {
			c.setOutage(who, fmt.Errorf("the store has not answered for %v", patience.Round(time.Second)))
		}
	})
	return func() {
		if close(over); !timer.Stop() {
			<-ended
		}
	}
}

// InTime counts a store that does not answer within the timeout as down.
func InTime(ctx context.Context, timeout time.Duration, call func(context.Context) error) (err error) {
	defer catch(&err)
	if timeout == 0 {
		return call(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = call(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return gale.Outage(fmt.Errorf("the store did not answer within %v: %w", timeout, err))
	}
	return err
}

// Acquire takes a lock that is a channel with room for one, unless ctx has ended or ends first.
func Acquire(ctx context.Context, lock chan<- struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
