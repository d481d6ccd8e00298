package job

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/suggest"
)

// component is a spout or a bolt of the file, while it is added to the topology.
type component struct {
	*builder
	name  string
	line  int
	spout *spoutSettings // one of these two is set
	bolt  *boltSettings
	kind  *kind
	own   any // points to the settings of its kind
	entry any // points to all of its settings

	visited bool
	stage   string // the spout, or the crossing, whose batches it takes
	inputs  []input
	in      record.Schema
	// blind says that a mistake upstream hides its fields, so that none is complained of.
	blind   bool
	outlets map[string]*outlet // by stream; empty after a mistake
	sink    bool
	totals  bool // it is, or is below, an aggregate that emits at the end of the input
	// reread is a file spout's: it makes a message of text that it has refused.
	reread func(file.Input) (any, error)
	parts  bool // it is below an aggregate that emits parts of totals

	tasks    int   // of a bolt
	anyOrder *bool // once takesAnyOrder has found out

	sources  []*component // the spouts that feed a bolt
	unplaced bool         // a bolt's input has lost its places in their order

	lane       *component    // of a spout that feeds a stateful bolt: the spout that commits its batches
	timing     *timeSettings // of such a spout, wherever they are given
	clock      *clock        // likewise, once they are found sound
	timed      bool          // its records have their event time
	keyed      *stateful     // nil unless it keeps state
	belowState []*component  // the stateful bolts above it
	commits    bool          // it is a sink that writes in the batch's commit
	relays     bool          // it is one that writes to an outbox there
	// refused turns the value of one of its letters into a record, where it is another type.
	refused func(any) any
}

// complain notes a mistake at the setting behind a pointer, or else at the component.
func (c *component) complain(at any, format string, arguments ...any) {
	sort := "bolt"
	if c.spout != nil {
		sort = "spout"
	}
	c.ComplainAt(cmp.Or(c.Line(at), c.Line(c.own), c.line), "%s %q: %s", sort, c.name, fmt.Sprintf(format, arguments...))
}

// refuse complains of those settings that were given, by their names and pointers.
func (c *component) refuse(reason string, given map[string]any) {
	for name, pointer := range given {
		if c.Line(pointer) > 0 {
			c.complain(pointer, "%s %s", name, reason)
		}
	}
}

// field finds the input's field that a setting names.
func (c *component) field(name *string) (record.Field, bool) {
	f, ok := c.in.Find(*name)
	if !ok && !c.blind {
		c.complain(name, "its input has no field %q; %s", *name, suggest.Hint(*name, c.in.Names()))
	}
	return f, ok
}

// fields finds several fields, or with no names all of them.
func (c *component) fields(names []string) (fields []record.Field) {
	if len(names) == 0 {
		return c.in.Fields
	}
	named := make(map[string]bool, len(names))
	for i := range names {
		if named[names[i]] {
			c.complain(&names[i], "the field %q is named twice", names[i])
		} else if f, ok := c.field(&names[i]); ok {
			fields, named[f.Name] = append(fields, f), true
		}
	}
	return fields
}

// textField finds the field to take apart. It need not be named if it is the only one.
func (c *component) textField(name *string) (f record.Field, ok bool) {
	switch {
	case *name != "":
		f, ok = c.field(name)
	case len(c.in.Fields) == 1:
		f, ok = c.in.Fields[0], true
	case !c.blind:
		c.complain(nil, `it needs "field", since its input has several: %q`, c.in.Names())
	}
	if ok && !f.Type.Textual() {
		c.complain(name, "the field %q is %v, want text", f.Name, f.Type)
	}
	return f, ok
}

func (c *component) compile(source *settings.Expression, schema record.Schema) (formula.Formula, bool) {
	if c.Stopped() {
		return formula.Formula{}, false
	}
	f, err := formula.Compile(string(*source), formula.Scope{Schema: schema, Variable: c.Variable, Spend: c.Spend})
	if tooLarge := c.Spend(0); tooLarge != nil {
		c.Stop(c.Line(source), "%v", tooLarge)
	} else if err != nil && (!c.blind || !errors.Is(err, formula.ErrUnknownField)) {
		c.complain(source, "%v", err)
	}
	return f, err == nil
}

// mentions reports whether a sound expression uses a field of the input.
func (c *component) mentions(source *settings.Expression, name string) bool {
	_, err := formula.Compile(string(*source), formula.Scope{Schema: c.in.Without(name), Variable: c.Variable, Spend: c.Spend})
	return errors.Is(err, formula.ErrUnknownField)
}
