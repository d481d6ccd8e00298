package jobshape

import "context"

// Notes are what a job file knows of its results, beyond what their committers do.
type Notes struct {
	Meanings map[string]Meaning // by committer
	// Stateless names the spouts for which [Case].Stateless holds.
	Stateless map[string]bool
	// FromStart is that of the job's shapes.
	FromStart bool
	// ForgetLetters, if set, deletes the dead letters of some components, for a rebuild to make them anew.
	ForgetLetters func(ctx context.Context, components []string) error
}

// Meaning is what feeds a committer.
type Meaning struct {
	Records string
	Columns map[string]Column // without How
}

type notesKey struct{}

// WithNotes returns the context for a run of the job.
func WithNotes(ctx context.Context, notes Notes) context.Context {
	return context.WithValue(ctx, notesKey{}, notes)
}

// NotesOf returns none for a topology that was written in Go.
func NotesOf(ctx context.Context) Notes {
	notes, _ := ctx.Value(notesKey{}).(Notes)
	return notes
}
