package bulk_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/bulk"
)

var errBad = gale.Permanent(errors.New("bad"))

func TestSiftNeedsFewWrites(t *testing.T) {
	const n = 100_000
	for name, c := range map[string]struct {
		bad    func(int) bool
		writes int
	}{
		"none": {func(int) bool { return false }, 1},
		"one":  {func(i int) bool { return i == 77_777 }, 40},
		"last": {func(i int) bool { return i == n-1 }, 40},
		"all":  {func(int) bool { return true }, n + 20},
	} {
		next, writes := 0, 0
		err := bulk.Sift(n, func(from, to int) error {
			writes++
			for i := from; i < to; i++ {
				if c.bad(i) {
					return errBad
				}
			}
			if from != next {
				t.Fatalf("%s: %d is written, want %d next", name, from, next)
			}
			next = to
			return nil
		}, func(i int, _ error) error {
			if i != next || !c.bad(i) {
				t.Fatalf("%s: %d is refused, and %d is next", name, i, next)
			}
			next++
			return nil
		})
		if err != nil || next != n || writes > c.writes {
			t.Errorf("%s: got to %d in %d writes with the error %v, want all in at most %d", name, next, writes, err, c.writes)
		}
	}
}

// store refuses multiples of ten, and asks trouble before each write.
type store struct {
	items, stored []int
	trouble       func(context.Context) error
}

func (s *store) Add(n int) (bool, error) {
	s.items = append(s.items, n)
	return len(s.items) == 8, nil
}

func (s *store) Clear() { s.items = nil }

func (s *store) Write(ctx context.Context, items []int) error {
	if err := s.trouble(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(items, func(i int) bool { return s.items[i]%10 == 0 }) {
		return errBad
	}
	for _, i := range items {
		s.stored = append(s.stored, s.items[i])
	}
	return nil
}

func TestOnlyAValueFailsATuple(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(ctx context.Context, early bool) error
		shown   string
	}{
		"a revoked right": {func(_ context.Context, early bool) error {
			if early {
				return errors.New("permission denied")
			}
			return nil
		}, "permission denied"},
		"silence": {func(ctx context.Context, early bool) error {
			if early {
				<-ctx.Done()
			}
			return ctx.Err()
		}, "no answer"},
		"every write outlasts the timeout": {func(ctx context.Context, _ bool) error {
			select {
			case <-ctx.Done():
			case <-time.After(45 * time.Second):
			}
			return ctx.Err()
		}, "no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, letters := time.Now(), []int{}
				s := &store{trouble: func(ctx context.Context) error { return c.trouble(ctx, time.Since(start) < 10*time.Minute) }}
				topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
				in := gale.AddSpout(topology, "in", gale.FromSeq(slices.Values([]int{7, 8, 9, 10, 11, 20})), gale.MaxPending(10), gale.Retry(gale.RetryPolicy{Attempts: 1}),
					gale.DeadLetters(func(_ context.Context, l gale.DeadLetter) error {
						letters = append(letters, l.Value.(int))
						return nil
					}))
				gale.AddBolt(topology, "out", in.Shuffle(), func(task gale.Task) (gale.Bolt[int, gale.None], error) {
					return bulk.NewSink(task, s, time.Second), nil
				})
				done := make(chan error)
				go func() { done <- topology.Run(t.Context()) }()
				time.Sleep(40 * time.Second)
				if outage := topology.Stats().Component("out").Outage; !strings.Contains(outage, c.shown) {
					t.Errorf("the stats show the outage %q, want %q", outage, c.shown)
				}
				if err := <-done; err != nil {
					t.Fatal(err)
				}
				if slices.Sort(letters); !slices.Equal(s.stored, []int{7, 8, 9, 11}) || !slices.Equal(letters, []int{10, 20}) {
					t.Errorf("%v are stored, and %v are dead letters", s.stored, letters)
				}
				if stats := topology.Stats(); stats.Component("out").Outage != "" || stats.Component("in").Emitted != 6 {
					t.Errorf("the outage %q is left, or a message was replayed: %+v", stats.Component("out").Outage, stats.Component("in"))
				}
			})
		})
	}
}
