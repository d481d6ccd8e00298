package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// Letters are replayed in a pass of their own. For it the job is built again,
// as one process whose spouts read the letters and have a stream to each bolt.
// An exactly-once spout keeps its lane, and the marks that close a batch's letters
// commit with the batch.

const (
	lettersPartition = "gale/letters"
	passLetters      = 100_000 // of a spout, which are held in memory
	batchLetters     = 2_000
	letterBatchForm  = 1
)

// replay is one pass. It is nil in any other run.
type replay struct {
	id       string
	choose   func(*entry) bool
	asLatest bool

	mu        sync.Mutex
	tried     map[string]*entry
	inherited map[string]bool
	closings  []letter.Letter // at least once: of the letters that are through
}

func newReplay(choose func(*entry) bool, asLatest bool) *replay {
	return &replay{id: rand.Text(), choose: choose, asLatest: asLatest, tried: map[string]*entry{}, inherited: map[string]bool{}}
}

func (r *replay) find(id string) (*entry, bool) {
	if r == nil {
		return nil, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tried[id], r.tried[id] != nil
}

// inherit is true for the first letter that comes of an earlier one.
func (r *replay) inherit(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := !r.inherited[id]
	r.inherited[id] = true
	return first
}

func (b *builder) clustered() bool { return b.settings.Cluster != nil && b.replay == nil }

func sideTo(bolt *component) gale.Side[record.Record] {
	return gale.Side[record.Record]("again/" + bolt.name)
}

// replayInputs are the bolt's inputs from the spouts of a pass.
func (c *component) replayInputs() (inputs []input) {
	if c.replay == nil || len(c.inputs) == 0 {
		return nil
	}
	s := c.inputs[0].inputSettings
	if s.Grouping == string(gale.GroupingDirect) || slices.ContainsFunc(pick(c.in, s.By), func(f record.Field) bool { return f.Name == "" }) {
		s = new(inputSettings)
	}
	for _, spout := range c.spouts() {
		main := gale.StreamNamed[gale.None](c.t, spout.name, gale.DefaultStream)
		inputs = append(inputs, input{s, spout, recordOutlet(sideTo(c).Of(main), c.in)})
	}
	return inputs
}

// letterReader gives one spout its letters.
type letterReader struct {
	c *component

	mu     sync.Mutex
	loaded bool
	chosen []*entry
	fresh  map[string]*entry // those of chosen that have not been emitted
	steps  map[*outlet]step
	order  int64
}

func (c *component) newLetterReader() *letterReader {
	return &letterReader{c: c, fresh: map[string]*entry{}, steps: map[*outlet]step{}, order: firstReplayedOrder}
}

// read returns the spout's letters that can enter and are wanted, in the order of their input.
func (r *letterReader) read(ctx context.Context, wanted func(*entry) bool) (entries []*entry, _ error) {
	c := r.c
	err := c.job.letters.read(ctx, c.settings.Name, func(l letter.Letter) {
		if len(entries) < passLetters {
			if e, err := c.entryOf(l); err == nil && e.spout == c && wanted(e) {
				entries = append(entries, e)
			}
		}
	})
	slices.SortStableFunc(entries, func(a, b *entry) int {
		x, y := a.kept.Origin, b.kept.Origin
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Position, y.Position), cmp.Compare(x.Piece, y.Piece))
	})
	return entries, err
}

func (r *letterReader) load(ctx context.Context) (err error) {
	if r.loaded {
		return nil
	}
	if r.chosen, err = r.read(ctx, r.c.replay.choose); err != nil {
		return err
	}
	r.loaded = true
	for _, e := range r.chosen {
		r.fresh[e.ID] = e
	}
	return nil
}

// enter sends a letter's record to its bolts. If the way there refuses it, it returns the letter with that cause.
func (r *letterReader) enter(e *entry, emit func(gale.Side[record.Record], record.Record)) (again *letter.Letter) {
	pass := r.c.replay
	pass.mu.Lock()
	pass.tried[e.ID] = e
	pass.mu.Unlock()
	made, keep, err := e.remake(r.steps)
	if err != nil {
		l := letter.Of(gale.DeadLetter{Component: e.Component, Stream: e.Letter.Stream, Origin: e.Letter.Origin, Value: e.Value, Cause: err, Attempts: e.Attempts})
		return new(r.c.stamp(l, e.kept))
	}
	if !keep {
		return nil
	}
	r.order++
	made.Origin.Order = r.order
	for _, in := range e.bolts {
		if relay := relayout(in.schema, in.source.in); relay != nil {
			emit(sideTo(in.source), relay(made))
		} else {
			emit(sideTo(in.source), made)
		}
	}
	return nil
}

// letterBatch is the metadata of a batch of letters, and the lane's position among them.
type letterBatch struct {
	Version int      `json:"version"`
	Pass    string   `json:"pass"`
	Next    int      `json:"next"` // among the letters of that pass
	Letters []string `json:"letters"`
}

// withLetters returns the spout's source, or in a pass its letters.
func withLetters[T any](c *component, source txn.Source[T]) txn.Source[T] {
	reader := c.newLetterReader()
	prepare := func(task gale.Task) (letterSource[T], error) { return letterSource[T]{reader, task.Index}, nil }
	return txn.Detour(source, lettersPartition, txn.Exact[T, letterBatch](prepare, prepare), c.replay != nil)
}

type letterSource[T any] struct {
	*letterReader
	task int
}

// Plan reads the letters when it is first called. A pass has one batch open at a
// time, so by then the lane is claimed, and what an earlier run left open has committed.
func (s letterSource[T]) Plan(ctx context.Context, previous letterBatch, limit int) (letterBatch, int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(ctx); err != nil {
		return letterBatch{}, 0, err
	}
	next := letterBatch{Version: letterBatchForm, Pass: s.c.replay.id}
	if previous.Pass == next.Pass {
		next.Next = previous.Next
	}
	left := s.chosen[next.Next:]
	if len(left) == 0 {
		return letterBatch{}, 0, io.EOF
	}
	for _, e := range left[:min(len(left), limit, batchLetters)] {
		next.Letters = append(next.Letters, e.ID)
	}
	next.Next += len(next.Letters)
	return next, len(next.Letters), nil
}

func (s letterSource[T]) EmitBatch(ctx context.Context, batch letterBatch, out *gale.Emitter[T]) error {
	if s.task > 0 {
		return nil
	} else if batch.Version > letterBatchForm {
		return gale.Permanent(fmt.Errorf("a batch of dead letters has version %d, and this release reads up to %d; upgrade gale", batch.Version, letterBatchForm))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, err := s.take(ctx, batch.Letters)
	if err != nil {
		return err
	}
	letters := txn.DeadLetters.Emitter(out)
	for _, e := range entries {
		closing := e.Closing()
		closing.Topology = s.c.settings.Name
		letters.Emit(closing.Dead())
		if again := s.enter(e, func(side gale.Side[record.Record], r record.Record) { side.Emitter(out).Emit(r) }); again != nil {
			letters.Emit(again.Dead())
		}
		out.Extend()
	}
	return nil
}

// take reads the letters anew for any attempt but a pass's first, since some may have been dropped.
func (r *letterReader) take(ctx context.Context, ids []string) (entries []*entry, _ error) {
	wanted := map[string]bool{}
	for _, id := range ids {
		if wanted[id] = true; r.fresh[id] != nil {
			entries = append(entries, r.fresh[id])
			delete(r.fresh, id)
		}
	}
	if len(entries) == len(ids) {
		return entries, nil
	}
	return r.read(ctx, func(e *entry) bool { return wanted[e.ID] })
}

// letterSpout is an at-least-once spout in a pass. Its messages are known by their letters' ids.
type letterSpout[T any] struct {
	*letterReader
	open map[string]int // messages of each letter
}

func newLetterSpout[T any](c *component) func(gale.Task) (*letterSpout[T], error) {
	return func(task gale.Task) (*letterSpout[T], error) {
		task.SetDefault(gale.Retry(gale.RetryPolicy{}))
		s := &letterSpout[T]{c.newLetterReader(), map[string]int{}}
		if task.Index > 0 {
			return s, nil
		}
		return s, s.load(task.Context())
	}
}

func (s *letterSpout[T]) Next(ctx context.Context, out *gale.SpoutOutput[T, string]) error {
	if len(s.chosen) == 0 {
		return io.EOF
	}
	e := s.chosen[0]
	s.open[e.ID] = 1
	again := s.enter(e, func(side gale.Side[record.Record], r record.Record) {
		s.open[e.ID]++
		gale.SpoutSide(out, side).Emit(r, e.ID)
	})
	if again != nil {
		if err := s.c.handle(ctx, again.Replacing(e.Letter).Dead()); err != nil {
			return err
		}
	}
	s.chosen = s.chosen[1:]
	s.Ack(e.ID)
	out.WakeAfter(0)
	return nil
}

func (s *letterSpout[T]) Ack(id string) {
	if s.open[id]--; s.open[id] > 0 {
		return
	}
	delete(s.open, id)
	pass := s.c.replay
	pass.mu.Lock()
	defer pass.mu.Unlock()
	pass.closings = append(pass.closings, pass.tried[id].Closing())
}

// Fail is only called when the run stops. The letter stays open.
func (*letterSpout[T]) Fail(string, error) {}

// runPass replays the chosen letters, up to a limit, and returns the ids of those that it tried.
func (j *Job) runPass(ctx context.Context, pass *replay) (tried []string, err error) {
	again, err := j.build(pass)
	if err != nil {
		return nil, err
	}
	err = again.runOnce(ctx)
	for id := range pass.tried {
		tried = append(tried, id)
	}
	ctx = context.WithoutCancel(ctx)
	if len(pass.closings) > 0 {
		return tried, errors.Join(err, j.letters.drop(ctx, pass.closings))
	}
	if err == nil {
		_ = j.letters.drop(ctx, nil) // it only tidies a file, whose marks say the same
	}
	return tried, err
}
