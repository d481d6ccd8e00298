package job

import (
	"slices"
	"strings"
	"time"

	"github.com/gale/gale/dedupe"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
)

type dedupeSettings struct {
	By        []string      `job:"by,required" doc:"The fields that are the same in a record and its duplicates."`
	Within    time.Duration `job:"within" doc:"How long after the first a record is still its duplicate."`
	Keep      string        `job:"keep" enum:"first last" doc:"Which one goes on, by time. The default is first."`
	Unbounded bool          `job:"unbounded" doc:"In place of within: remembers every key for good."`
}

func addDedupe(c *component, s *dedupeSettings) {
	sound := c.beginStateful(true)
	keys, horizon := new(keyed.Keys), s.Within
	if keys.Keys = c.fields(s.By); c.Line(&s.Within) == 0 {
		c.needBounds(s.Unbounded, "it remembers every key", `say in "within" how long a duplicate can take, such as 24h`)
		horizon = dedupe.Forever
	} else if horizon < time.Microsecond {
		c.complain(&s.Within, "within is %v, want more, such as 24h", horizon)
	}
	if !sound() {
		return
	}
	for _, f := range c.in.Fields {
		c.keyed.columns[f.Name] = c.trace(f.Name)
	}
	c.addResults(c.statefulBolt("by "+c.describe(keys.Keys...)).Dedupe(c.keyedInput(keys), horizon, s.Keep == "last"), c.in.WithoutRoles(), ranking{})
	// The last goes on only when the watermark is far past its own time, and any other time would put it in the wrong window.
	c.timed = c.timed && s.Keep != "last"
}

type joinSettings struct {
	Left   inputSettings `job:"left,required" doc:"The spout or bolt whose records look for matches. Those with none are on the stream unmatched."`
	Right  inputSettings `job:"right,required" doc:"The spout or bolt that has the matches."`
	On     fieldList     `job:"on,required,names" doc:"The fields that are equal in a match: names that both have, or LEFT: RIGHT."`
	Within time.Duration `job:"within,required" doc:"How long after the left record the right one may be, so that neither is kept for good."`
	Before time.Duration `job:"before" doc:"How long before the left record the right one may be. The default is 0s."`
}

// nameInputs makes a join's sides its inputs, and refuses any other bolt that has none.
func (c *component) nameInputs() {
	switch s, isJoin := c.own.(*joinSettings); {
	case isJoin:
		c.refuse("comes from left and right; remove it", map[string]any{"input": &c.bolt.Input})
		if !c.Faulty(s) {
			c.bolt.Input = []inputSettings{s.Left, s.Right}
		}
	case len(c.bolt.Input) == 0 && !c.Faulty(c.entry):
		c.ComplainAt(c.line, `%q needs "input": The spout or bolt that feeds it, or a list of them.`, c.name)
	}
}

// taker returns what takes one of a bolt's inputs: the bolt, or one side of a join.
func (c *component) taker(input int) *component {
	if c.keyed != nil && c.keyed.sides != nil {
		return c.keyed.sides[input]
	}
	return c
}

func addJoin(c *component, s *joinSettings) {
	if c.blind {
		return
	}
	sound := c.beginStateful(true)
	var keys [2]keyed.Keys
	for i, name := range []string{"/left", "/right"} {
		in := c.inputs[i]
		c.keyed.sides = append(c.keyed.sides, &component{
			builder: c.builder, name: c.name + name, bolt: c.bolt, inputs: c.inputs[i : i+1], in: in.schema, sources: in.source.spouts(),
		})
		for j := range s.On {
			on := &s.On[j].Name
			if i == 1 && s.On[j].Value != "" {
				on = &s.On[j].Value
			}
			f, ok := in.schema.Find(*on)
			if keys[i].Keys = append(keys[i].Keys, f); !ok {
				c.complain(on, "%q has no field %q; %s", in.From, *on, suggest.Hint(*on, in.schema.Names()))
			} else if l := keys[0].Keys[j]; !canBeEqual(l.Type, f.Type) {
				c.complain(on, "the field %q is %v from %q, and %q is %v from %q; give them one type", l.Name, l.Type, s.Left.From, f.Name, f.Type, in.From)
			}
		}
	}
	left, right := c.keyed.sides[0], c.keyed.sides[1]
	out := left.in.WithoutRoles()
	for _, f := range out.Fields {
		c.keyed.columns[f.Name] = left.trace(f.Name)
	}
	var taken []record.Field
	for _, f := range right.in.Fields {
		if slices.Contains(keys[1].Keys, f) && slices.ContainsFunc(keys[0].Keys, func(l record.Field) bool { return l.Name == f.Name }) {
			continue
		}
		column := right.trace(f.Name)
		column.From = "the match's " + column.From
		for taken = append(taken, f); slices.Contains(out.Names(), f.Name); {
			f.Name = "right_" + f.Name
		}
		out, c.keyed.columns[f.Name] = out.With(f), column
	}
	if !sound() {
		return
	}
	meaning := strings.Join([]string{"on", left.describe(keys[0].Keys...), "=", right.describe(keys[1].Keys...)}, " ")
	c.addResults(c.statefulBolt(meaning).Join(left.keyedInput(&keys[0]), right.keyedInput(&keys[1]), -s.Before, s.Within, taken), out, ranking{})
}

func canBeEqual(a, b record.Type) bool {
	return a == b || a.Numeric() && b.Numeric() || a == record.Any || b == record.Any || a == record.Null
}
