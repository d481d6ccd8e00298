package main

import (
	"errors"
	"fmt"

	"github.com/gale/gale"
)

// The violations.
var (
	errLost       = errors.New("lost")
	errDoubled    = errors.New("doubled")
	errGarbled    = errors.New("garbled")
	errHang       = errors.New("hang")
	errEnded      = errors.New("the run ended for no good reason")
	errHeap       = errors.New("the heap grows")
	errGoroutines = errors.New("goroutines leak")
)

// answer is what the design makes of the input when nothing fails.
type answer struct {
	sinks   map[*node]bag
	letters bag
}

func (g *design) answer(records int64) answer {
	a := answer{map[*node]bag{}, bag{}}
	for _, n := range g.nodes {
		a.sinks[n] = bag{}
	}
	for id := range records {
		if isBroken(id) {
			a.letters[item{ID: id}]++
		} else {
			a.visit(g.nodes[0], item{ID: id})
		}
	}
	return a
}

func (a answer) visit(n *node, in item) {
	switch {
	case n.kind == upsertSink:
		a.sinks[n][item{ID: in.ID % buckets, Path: in.Path}]++
	case n.isSink():
		a.sinks[n][in]++
	case n.refuses(in):
		a.letters[item{ID: in.ID}]++
	default:
		n.transform(in, func(stream gale.Side[item], v item) {
			for _, e := range n.outputs {
				if e.stream == stream {
					a.visit(e.to, v)
				}
			}
		})
	}
}

// check compares a disk with the answer. Batches must give it exactly. A plain
// topology may repeat a result, and leave out those of a dead letter.
func (g *design) check(dir string, records int64, counts tally) error {
	r, err := openResults(dir)
	if err != nil {
		return err
	}
	defer r.db.Close()
	want := g.answer(records)
	letters, err := r.letters(g.lettersInSQL)
	if err != nil {
		return err
	}
	if g.attempts > 0 { // any record may have run out of them
		for v := range letters {
			want.letters[v] = 1
		}
	}
	counts[countLetters] += int64(len(letters))
	violations := []error{g.compare("the dead letters", letters, want.letters, nil)}
	for _, n := range g.nodes {
		if !n.isSink() {
			continue
		}
		got, err := r.ofSink(n)
		if err != nil {
			return err
		}
		for v, times := range want.sinks[n] {
			counts[countResults] += times
			counts[countRepeats] += max(got[v]-times, 0)
		}
		violations = append(violations, g.compare(n.name, got, want.sinks[n], letters))
	}
	return errors.Join(violations...)
}

func (g *design) compare(place string, got, want, dead bag) error {
	wrong := map[error][]item{}
	for v, times := range want {
		switch {
		case g.batches && got[v] < times, !g.batches && got[v] == 0 && dead[item{ID: v.ID}] == 0:
			wrong[errLost] = append(wrong[errLost], v)
		case g.batches && got[v] > times:
			wrong[errDoubled] = append(wrong[errDoubled], v)
		}
	}
	for v := range got {
		if want[v] == 0 {
			wrong[errGarbled] = append(wrong[errGarbled], v)
		}
	}
	var violations []error
	for violation, items := range wrong {
		v := items[0]
		violations = append(violations, fmt.Errorf("%w: %d in %s; record %d by the path %q is there %d times, want %d", violation, len(items), place, v.ID, v.Path, got[v], want[v]))
	}
	return errors.Join(violations...)
}
