package overview

import (
	"context"

	"github.com/gale/gale"
)

// Outcome is how a run has ended, or empty while it has not.
type Outcome string

// The outcomes.
const (
	Finished Outcome = "finished" // its input has ended
	Stopped  Outcome = "stopped"  // it was told to, and has drained
	Failed   Outcome = "failed"
)

// OutcomeOf goes by what Run has returned.
func OutcomeOf(stats gale.Stats) Outcome {
	switch {
	case stats.State != gale.StateStopped:
		return ""
	case stats.Err == nil:
		return Finished
	case stats.Err == context.Canceled || stats.Err == context.DeadlineExceeded: //nolint:errorlint // only the bare error means a clean stop
		return Stopped
	}
	return Failed
}
