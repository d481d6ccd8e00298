package txnrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
	"github.com/gale/gale/internal/flow"
)

const (
	// readAtStop is how long a stopping lane waits for more input from a call in progress.
	readAtStop = time.Second
	// returnWithin is how long a call has to return once its context has ended.
	returnWithin = 500 * time.Millisecond
	maxDoublings = 10
)

// errOverdue matches the outage of a call to the source that made no progress.
var errOverdue = errors.New("made no progress")

// input lets all lanes use a spout's source, one call at a time.
type input struct {
	reader  Reader
	timeout time.Duration // 0 is none
	turn    chan struct{}

	// Under turn.
	numbers map[string]int // of the partitions, in the order they were first read
	// overdue counts the times in a row that a call was cut short. Each doubles
	// its time, so that a call which is only slow gets through in the end.
	overdue map[method]int
	hung    *sourceCall // the last call that was left running
	closed  bool
}

func newInput(r Reader, timeout time.Duration) *input {
	return &input{reader: r, timeout: timeout, turn: make(chan struct{}, 1), numbers: map[string]int{}, overdue: map[method]int{}}
}

// method names a call to the source.
type method struct{ name, partition string }

func (m method) String() string {
	if m.partition == "" {
		return "the source's " + m.name
	}
	return fmt.Sprintf("the source's %s of partition %q", m.name, m.partition)
}

// sourceCall is a call in progress. It has a goroutine of its own, so that the
// lane can commit what it has without one that hangs.
type sourceCall struct {
	method   method
	progress flow.Bell
	done     chan struct{}
	err      error // set before done closes
}

type callKey struct{}

// Extend is txn.Extend.
func Extend(ctx context.Context) {
	if c, ok := ctx.Value(callKey{}).(*sourceCall); ok {
		c.progress.Ring()
	}
}

// call returns what f does. It ends f's context, and returns an outage, when f makes
// no progress for the timeout. Soon after hurry is closed it does so with ErrLeft.
func call[R any](ctx context.Context, in *input, m method, hurry <-chan struct{}, f func(context.Context) (R, error)) (none R, _ error) {
	if err := Acquire(ctx, in.turn); err != nil {
		return none, err
	}
	defer func() { <-in.turn }()
	if in.closed { // a guest's source may be closed before its host's lane has ended
		return none, ErrLeft
	}
	if in.hung != nil && !isClosed(in.hung.done) {
		return none, gale.Outage(in.hung.ignored())
	}
	var result R
	c := &sourceCall{method: m, progress: flow.NewBell(), done: make(chan struct{})}
	callCtx, cancel := context.WithCancelCause(context.WithValue(ctx, callKey{}, c))
	go func() {
		defer close(c.done)
		defer catch(&c.err)
		c.err = errGoexit
		result, c.err = f(callCtx)
	}()
	limit := batch.Never
	if doublings := in.overdue[m]; in.timeout > 0 && in.timeout < batch.Never>>doublings {
		limit = in.timeout << doublings
	}
	cut := c.await(ctx, hurry, limit)
	if cancel(cut); cut == nil {
		delete(in.overdue, m)
		return result, c.err
	}
	overdue := errors.Is(cut, errOverdue)
	if overdue {
		in.overdue[m] = min(in.overdue[m]+1, maxDoublings)
	}
	_ = sleep(context.WithoutCancel(ctx), returnWithin, c.done)
	switch {
	case !isClosed(c.done):
		if in.hung = c; overdue {
			cut = fmt.Errorf("%w; %w", cut, c.ignored())
		}
	case c.err == nil || isEOF(c.err):
		delete(in.overdue, m)
		return result, c.err
	}
	return none, cut
}

var errGoexit = errors.New("the source called runtime.Goexit, as t.Fatal does; return an error instead")

// await returns nil when the call has returned, or else why to wait no longer.
func (c *sourceCall) await(ctx context.Context, hurry <-chan struct{}, limit time.Duration) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	var leave <-chan time.Time
	for {
		select {
		case <-c.done:
			return nil
		case <-c.progress:
			timer.Reset(limit)
		case <-timer.C:
			return gale.Outage(fmt.Errorf("%v %w for %v, and is tried again", c.method, errOverdue, limit))
		case <-hurry:
			hurry, leave = nil, time.After(readAtStop)
		case <-leave:
			return ErrLeft
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *sourceCall) ignored() error {
	return fmt.Errorf("%v has not returned although its context has ended; make it return then", c.method)
}

// catch, deferred, turns a panic in a source or a store into an error.
func catch(err *error) {
	if value := recover(); value != nil {
		*err = &gale.PanicError{Value: value, Stack: debug.Stack()}
	}
}

// alone runs a call that takes no context, once no other is in progress. It does
// not wait for one that hangs beyond the end of ctx.
func (in *input) alone(ctx context.Context, f func() error) (err error) {
	in.turn <- struct{}{}
	defer func() { <-in.turn }()
	if in.hung != nil {
		if _ = sleep(ctx, cmp.Or(in.timeout, defaultTimeout), in.hung.done); !isClosed(in.hung.done) {
			return in.hung.ignored()
		}
	}
	defer catch(&err)
	return f()
}

func (in *input) close(ctx context.Context) error {
	return in.alone(ctx, func() error {
		in.closed = true
		return closeInstance(in.reader.instance())
	})
}

func (in *input) partitions(ctx context.Context, hurry <-chan struct{}) ([]string, error) {
	listed, err := call(ctx, in, method{name: "Partitions"}, hurry, in.reader.partitions)
	names := slices.Compact(slices.Sorted(slices.Values(listed)))
	for _, name := range names {
		if !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
			return nil, fmt.Errorf("the partition name %q cannot be stored; use UTF-8 text without NUL", name)
		}
	}
	return names, err
}

// extend adds up to room records to p, and reports whether p has moved.
func (m *member) extend(ctx context.Context, hurry <-chan struct{}, p *part, room int) (bool, error) {
	return m.fill(ctx, m.reader.reads(), hurry, p, func(ctx context.Context, p *part) (bool, error) { return m.reader.extend(ctx, p, room) })
}

func (m *member) reload(ctx context.Context, p *part) error {
	_, err := m.fill(ctx, "Reread", nil, p, func(ctx context.Context, p *part) (bool, error) { return true, m.reader.reload(ctx, p) })
	return err
}

// fill gives f a copy of the part, since a call that is left running must not change the batch.
// The copy has the source's own names.
func (m *member) fill(ctx context.Context, name string, hurry <-chan struct{}, p *part, f func(context.Context, *part) (bool, error)) (bool, error) {
	type filled struct {
		part  *part
		moved bool
	}
	if p.last = (lastRead{}); m.timing != nil {
		ctx = context.WithValue(ctx, timedKey{}, true)
	}
	in, draft := m.input, *p
	if m.guest != "" {
		draft = p.renamed(m.local)
	}
	result, err := call(ctx, in, method{name, draft.Partition}, hurry, func(ctx context.Context) (filled, error) {
		if _, ok := in.numbers[draft.Partition]; !ok {
			in.numbers[draft.Partition] = len(in.numbers)
		}
		draft.number = in.numbers[draft.Partition]
		moved, err := f(ctx, &draft)
		return filled{&draft, moved}, err
	})
	if result.part != nil {
		if *p = *result.part; m.guest != "" {
			*p = p.renamed(func(local string) string { return joinName(m.guest, local) })
		}
	}
	return result.moved, m.named(err)
}

// committed tries again only a few times: the next batch waits, and will tell the source more.
func (in *input) committed(ctx context.Context, move Move, report func(error)) {
	const tries = 3
	for range tries {
		_, err := call(ctx, in, method{"Committed", move.Partition}, nil, func(ctx context.Context) (gale.None, error) {
			return gale.None{}, in.reader.committed(ctx, move.Partition, move.To)
		})
		if ctx.Err() == nil {
			report(err)
		}
		if !errors.Is(err, errOverdue) {
			return
		}
	}
}
