package txn

import (
	"context"

	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/txnrun"
)

// Accept records the topology as it is now, and takes its results as they are: what a
// [*ChangeError] has said is so, and is wanted. It returns the problems that it has
// accepted. Run is the topology's Run method; it is called, and reads nothing.
func Accept(ctx context.Context, run func(context.Context) error) (accepted []string, err error) {
	return txnrun.Accept(ctx, run)
}

// Rename carries progress over to a topology that has been renamed, or one of whose spouts
// has. From is the old name of the topology or of the spout. It returns the new name of
// each spout by its old one. Run is the topology's Run method; it is called, and reads nothing.
func Rename(ctx context.Context, run func(context.Context) error, from string) (renamed map[Lane]Lane, err error) {
	lanes, err := txnrun.Rename(ctx, run, from)
	renamed = map[Lane]Lane{}
	for old, to := range lanes {
		renamed[Lane(old)] = Lane(to)
	}
	return renamed, err
}

// Rebuilt is a result that [Rebuild] has made anew.
type Rebuilt struct {
	Kind, Name string
	Kept       string // where its former contents are, if it had any
}

// Rebuild empties the results that a [*ChangeError] would name, and any more that are named
// here, and fills them from all the input that is still there. Other results get only new
// input, once. Run is the topology's Run method; it is called several times, and each source
// must end: see [ReadingOf]. If there are other results, it returns only once no input has come during a pass.
//
// After an error, call it again: until it has finished, the topology refuses to run.
func Rebuild(ctx context.Context, run func(context.Context) error, names ...string) (rebuilt []Rebuilt, _ error) {
	all, err := txnrun.Rebuild(ctx, run, names...)
	for _, r := range all {
		rebuilt = append(rebuilt, Rebuilt(r))
	}
	return rebuilt, err
}

// Reading is what a [Rebuild], [Timed] or a job that was reset asks of a source, over its own settings.
type Reading struct {
	ToEnd     bool // end at the input that is there now
	FromStart bool // with no stored position, start at the beginning
	Timed     bool // say what time needs in each [Part]; known only from the context of a Read or a Reread
}

// ReadingOf takes the context of a source's task, or of a call to it.
func ReadingOf(ctx context.Context) Reading {
	p := txnrun.PassOf(ctx)
	return Reading{ToEnd: p.Limited(), FromStart: p.Rereads() || jobshape.NotesOf(ctx).FromStart, Timed: txnrun.IsTimed(ctx)}
}
