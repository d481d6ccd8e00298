package jobshape

import (
	"fmt"
	"maps"
	"slices"
)

// Contents is what a result's place holds.
type Contents int

// The contents.
const (
	Unknown Contents = iota // it exists, or cannot be looked into
	Missing                 // it does not exist, and is not known to have held anything
	Empty                   // it has never held anything
	Emptied                 // it has held something, and now is empty or gone
	Filled
)

// Feeder is another spout that writes, or may have written, to a result's place.
type Feeder struct {
	Spout
	Result  *Result // nil if its shape is not recorded
	Present bool    // it is in the topology that is starting
}

// Case is one result of a run that is starting, with all that is known of its past.
type Case struct {
	Spout    Spout
	Inputs   []string
	Result   Result
	Recorded *Result
	Contents Contents
	Feeders  []Feeder
	// Stateless says that earlier runs may have counted the same input, and kept no state.
	Stateless bool
}

// Problem is why a run must not go on.
type Problem struct {
	Text string
	Undo string // the edit that also mends it, if that is not plain
	// Shared says that it is about what others have written, and From whose progress could be carried over.
	Shared bool
	From   *Name
	// Doubt says that it holds only if the first batch adds to a value that exists.
	Doubt bool
}

// Problem returns nil if the result will be what the whole input gives.
func (c Case) Problem() *Problem {
	twice := c.twice()
	if twice != nil && !twice.Doubt {
		return twice
	}
	for _, check := range []func() *Problem{c.incomplete, c.Mixed} {
		if p := check(); p != nil {
			return p
		}
	}
	return twice
}

func problem(format string, args ...any) *Problem {
	return &Problem{Text: fmt.Sprintf(format, args...)}
}

// twice finds input that was counted under another name, or under none.
func (c Case) twice() *Problem {
	if c.Recorded != nil && c.Recorded.Shared {
		return nil
	}
	fresh := c.Spout.Batches == 0 || c.Recorded != nil && c.Recorded.Rebuild == Owed
	var found *Problem
	for _, f := range c.Feeders {
		if p := c.twiceWith(f, fresh); p != nil && (found == nil || found.Doubt && !p.Doubt || f.Spout.Spout == c.Spout.Spout && !p.Doubt) {
			found = p
		}
	}
	marked := c.Result.Marker != ""
	if found != nil || !fresh || c.Recorded != nil && !marked || c.explained() && !marked || c.Contents != Filled && !marked {
		return found
	}
	if c.Stateless {
		found = problem("%v has totals from runs that kept no state, and those may have counted this same input", c.Result)
	} else if found = changeOfMeaning(inUTC(c.Result), c.Result); found == nil {
		return nil
	}
	found.Shared, found.Doubt = true, marked
	return found
}

// explained reports whether a recorded shape says where the contents came from.
func (c Case) explained() bool {
	return c.Recorded != nil || slices.ContainsFunc(c.Feeders, func(f Feeder) bool { return f.Result != nil })
}

func (c Case) twiceWith(f Feeder, fresh bool) *Problem {
	same := overlap(c.Inputs, f.Inputs)
	switch {
	case f.Batches == 0 || f.Result != nil && f.Result.Rebuild == Owed:
		return nil
	case !fresh:
		if !same || len(c.Spout.Inputs) == 0 || overlap(c.Spout.Inputs, f.Inputs) {
			return nil
		}
		p := problem("spout %q now reads input that %q has counted into %v", c.Spout.Spout, f.Name, c.Result)
		p.Shared = true
		return p
	case f.Present && (c.Recorded != nil || !same):
		return nil
	case f.Result != nil && !same && distinct(c.Inputs, f.Inputs):
		return nil
	case f.Result == nil && c.Result.Marker == "":
		alike := f.Topology == c.Spout.Topology || f.Spout.Spout == c.Spout.Spout
		if c.explained() || c.Contents != Filled && (c.Contents != Unknown || !alike) {
			return nil
		}
	}
	p := problem("%q would read its input from the start, and %q may have counted that input into %v already", c.Spout.Name, f.Name, c.Result)
	if p.Shared = true; !f.Present && c.Spout.Batches == 0 {
		p.From = &f.Name
	}
	// Many topologies share a server. Only equal keys show that they share results.
	p.Doubt = c.Result.Marker != "" && (f.Result == nil || len(c.Result.Columns) == 0 || difference(*f.Result, c.Result, true) != "")
	return p
}

// incomplete finds a result that lacks input which the spout will not read again.
func (c Case) incomplete() *Problem {
	r, old := c.Result, c.Recorded
	switch {
	case old != nil && old.Rebuild == Begun:
		return problem("the rebuild of %v was not finished", r)
	case c.Spout.Batches == 0:
		return nil
	case old == nil && !c.Spout.Unrecorded():
		return problem("%v is new or renamed, and would lack the input that earlier runs have read", r)
	case r.Marker != "" && c.Contents == Missing:
		return problem("%v has no record of the batches so far (the marker %s is missing): it has lost its data, or is new to this job", r, r.Marker)
	case c.Contents == Emptied || old != nil && old.Rebuild == Owed || old == nil && c.Contents == Missing && len(r.Columns) > 0:
		return problem("%v was dropped, emptied or renamed, and would lack the input that earlier runs have read", r)
	case old != nil && old.Left != nil && *old.Left != c.Spout.Batches:
		return problem("%v lacks the input that was read while nothing wrote to it", r)
	}
	return nil
}

// Mixed finds values that were stored with another meaning.
func (c Case) Mixed() *Problem {
	if c.Contents != Filled && c.Contents != Unknown {
		// With nothing stored, only rows that were consumed are lacking.
		if c.Recorded == nil || c.Spout.Batches == 0 || len(c.Recorded.Columns) > 0 || len(c.Result.Columns) == 0 {
			return nil
		}
	}
	old := c.Recorded
	if c.Spout.Unrecorded() {
		old = new(inUTC(c.Result))
	}
	if old != nil {
		if p := changeOfMeaning(*old, c.Result); p != nil {
			return p
		}
	}
	for _, f := range c.Feeders {
		if f.Result != nil && f.Result.Rebuild != Owed && c.Result.Marker == "" && (c.Recorded == nil || !c.Recorded.Shared) {
			if text := difference(*f.Result, c.Result, false); text != "" {
				p := problem("%v would mix two meanings, since %q has written to it: %s", c.Result, f.Name, text)
				p.Shared = true
				return p
			}
		}
	}
	return nil
}

// inUTC is the result as it was before shapes were recorded, when all days were UTC's.
func inUTC(r Result) Result {
	r.Columns = maps.Clone(r.Columns)
	for name, c := range r.Columns {
		c.Zone = ""
		r.Columns[name] = c
	}
	return r
}

func changeOfMeaning(old, now Result) *Problem {
	text := difference(old, now, true)
	if text == "" {
		return nil
	}
	p := problem("%v would mix two meanings: %s", now, text)
	for name, c := range now.Columns {
		if was, ok := old.Columns[name]; ok && was.Zone != c.Zone && c.Every != "" {
			p.Undo = fmt.Sprintf(`give the bucket "zone: %s"`, zone(was))
		} else if ok && was.Zone != c.Zone {
			p.Undo = fmt.Sprintf(`name the zone, as in format(time, layout, %q)`, zone(was))
		}
	}
	return p
}

func zone(c Column) string {
	if c.Zone == "" {
		return "UTC"
	}
	return c.Zone
}

// difference puts the first change of meaning into words. Another spout than
// the result's own may have other columns, and other names for its fields.
func difference(old, now Result, own bool) string {
	differ := func(a, b string) bool { return a != b && a != "" && b != "" }
	if a, b := keyOf(old), keyOf(now); !slices.Equal(a, b) {
		return fmt.Sprintf("its key was %q and is now %q", a, b)
	}
	for _, name := range slices.Sorted(maps.Keys(now.Columns)) {
		was, known := old.Columns[name]
		switch c := now.Columns[name]; {
		case !known && own && len(old.Columns) > 0:
			return fmt.Sprintf("%q is new, and would lack the earlier input", name)
		case !known:
		case was.How != c.How:
			return fmt.Sprintf("%q was a %s and is now a %s", name, was.How, c.How)
		case differ(was.Every, c.Every):
			return fmt.Sprintf("%q was a bucket of %s and is now one of %s", name, was.Every, c.Every)
		case was.Zone != c.Zone && was.From != "" && c.From != "":
			return fmt.Sprintf("%q has the days of %s and would get those of %s", name, zone(was), zone(c))
		case differ(was.Currency, c.Currency):
			return fmt.Sprintf("%q was in %s and is now in %s", name, was.Currency, c.Currency)
		case own && differ(was.From, c.From):
			return fmt.Sprintf("%q came from `%s` and now comes from `%s`", name, was.From, c.From)
		}
	}
	if !own || len(now.Columns) == 0 {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(old.Columns)) {
		if _, kept := now.Columns[name]; !kept {
			return fmt.Sprintf("%q is no longer written, and would fall behind", name)
		}
	}
	if differ(old.Records, now.Records) {
		return fmt.Sprintf("it was fed by `%s` and is now fed by `%s`", old.Records, now.Records)
	}
	return ""
}

func keyOf(r Result) (names []string) {
	for name, c := range r.Columns {
		if c.How == "key" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
