package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/retry"
)

func TestOutages(t *testing.T) {
	down, broken := gale.Outage(errors.New("refused")), errors.New("broken")
	for name, c := range map[string]struct {
		results, reported []error
		took              time.Duration
	}{
		"no outage":           {results: []error{nil}},
		"another error":       {results: []error{broken}},
		"an outage that ends": {[]error{down, down, nil}, []error{down, down, nil}, 150 * time.Millisecond},
		"the context ends":    {[]error{down, down, down}, []error{down, down, down}, 200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				defer cancel()
				var reported []error
				calls, began := 0, time.Now()
				err := retry.Outages(ctx, func(err error) { reported = append(reported, err) }, func() error {
					calls++
					return c.results[calls-1]
				})
				if calls != len(c.results) || !errors.Is(err, c.results[calls-1]) || !slices.Equal(reported, c.reported) || time.Since(began) != c.took {
					t.Errorf("got %v after %d calls and %v, having reported %v", err, calls, time.Since(began), reported)
				}
			})
		})
	}
}
