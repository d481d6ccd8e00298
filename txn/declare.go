package txn

import (
	"context"
	"fmt"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/txnrun"
)

// Result describes what a committer writes, for [Declare]. Only Kind and Name are needed.
type Result struct {
	Kind, Name string // such as "table" and the table's name
	// Columns says how each column combines: "key", or a word such as "sum". It is empty if rows are only appended.
	Columns map[string]string
	// Marker names the record that the committer keeps of a spout's batches, outside the store.
	// The first name is kept when the topology, the spout or the bolt is renamed.
	Marker func(spout Lane) string

	// Inspect says what the result holds, or if it has a marker, whether that is [Missing].
	Inspect func(ctx context.Context, marker string) (Contents, error)
	// Accept takes the contents as right for the batches that the lanes have committed.
	Accept func(ctx context.Context, marker string, lanes []LaneState) error
	// Clear empties the result for [Rebuild], and says where it has kept what was in it, if anything.
	Clear func(ctx context.Context) (kept string, err error)
}

// Contents is what a [Result] holds.
type Contents int

// The contents.
const (
	Unknown = Contents(jobshape.Unknown) // it exists, or cannot be looked into
	Missing = Contents(jobshape.Missing) // it does not exist, and is not known to have held anything
	Empty   = Contents(jobshape.Empty)   // it has never held anything
	Emptied = Contents(jobshape.Emptied) // it has held something, and now is empty or gone
	Filled  = Contents(jobshape.Filled)
)

// Standing is what the state says of a [Result].
type Standing struct {
	// Marker is the name to use.
	Marker string
	// Doubt, if set, is the error to return if a lane's first batch would add to a value that exists.
	Doubt error
}

// ChangeError refuses a run that would count input twice, leave it out of a result, or mix
// two meanings in one. Nothing was read or written. [Accept] lets the run go on, unless OnlyRebuild is set.
type ChangeError struct {
	Problem string
	// Undo is the setting that keeps the stored meaning, where that is not simply the old one.
	Undo string
	// RenamedFrom, if set, is the name to give to [Rename].
	RenamedFrom string
	// CanRebuild says that [Rebuild] mends it.
	CanRebuild bool
	// OnlyRebuild says that it is keyed state which has changed, and cannot be accepted as it is.
	OnlyRebuild bool
}

func (e *ChangeError) Error() string {
	if e.OnlyRebuild {
		return e.Problem + "; change it back, or count the input again with txn.Rebuild"
	}
	var ways []string
	if e.RenamedFrom != "" {
		ways = append(ways, fmt.Sprintf("if it was renamed, carry its progress over with txn.Rename from %q", e.RenamedFrom))
	}
	if e.Undo != "" {
		ways = append(ways, e.Undo)
	}
	if e.CanRebuild {
		ways = append(ways, "count the input again with txn.Rebuild")
	} else {
		ways = append(ways, "delete the results and reset the state to count again")
	}
	return fmt.Sprintf("%s; %s, or go on with the results as they are with txn.Accept", e.Problem, strings.Join(ways, ", or "))
}

// Declare, called in a committer's prepare before that changes anything, compares what it
// writes with what the state has recorded. Return its error, which is usually a [*ChangeError].
// The ready committers call it. It compares nothing unless the store is a [ShapeStore], and
// nothing for a committer of dead letters.
func Declare(task gale.Task, result Result) (Standing, error) {
	p := preparationOf(task)
	if p == nil {
		p = new(preparation)
	}
	own := txnrun.Result{Kind: result.Kind, Name: result.Name, Columns: result.Columns, Clear: result.Clear}
	own.Refuse = func(c txnrun.Change) error { return new(ChangeError(c)) }
	if result.Marker != nil {
		own.Marker = func(spout txnrun.Lane) string { return result.Marker(Lane(spout)) }
	}
	if result.Inspect != nil {
		own.Inspect = func(ctx context.Context, marker string) (jobshape.Contents, error) {
			contents, err := result.Inspect(ctx, marker)
			return jobshape.Contents(contents), err
		}
	}
	if result.Accept != nil {
		own.Note = func(ctx context.Context) error { return result.Accept(ctx, "", nil) }
		own.Accept = func(ctx context.Context, marker string) error {
			spout := Lane(txnrun.SpoutAbove(task))
			lanes, err := lanesOf(ctx, storeOf(p.topology, spout.Spout), spout)
			if err != nil {
				return err
			}
			return result.Accept(ctx, marker, lanes)
		}
	}
	standing, err := txnrun.Declare(p.results, task, own)
	return Standing(standing), p.note(err)
}
