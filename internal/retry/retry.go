// Package retry waits out the outages of outside systems.
package retry

import (
	"context"
	"errors"

	"github.com/gale/gale/internal/backoff"
)

// ErrOutage is gale.ErrOutage. It is declared here so that package gale can use this one.
var ErrOutage = errors.New("an outside system is down")

// Outages calls f until it returns anything but an outage, and returns that. If
// ctx ends first, it returns the last outage. Report, usually a task's SetOutage
// and possibly nil, is given each outage, and then nil once f has got past them.
func Outages(ctx context.Context, report func(error), f func() error) error {
	if report == nil {
		report = func(error) {}
	}
	for outages := 0; ; {
		err := f()
		if !errors.Is(err, ErrOutage) {
			if outages > 0 {
				report(nil)
			}
			return err
		}
		outages++
		report(err)
		if backoff.Sleep(ctx, backoff.Outage(outages)) != nil {
			return err
		}
	}
}
