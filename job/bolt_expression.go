package job

import (
	"context"
	"fmt"

	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

type filter struct {
	condition formula.Formula
}

func addFilter(c *component, source *settings.Expression) {
	condition, ok := c.compile(source, c.in)
	if ok && condition.Type != record.Bool {
		c.complain(source, "the filter's expression is %v, want one that is true or false", condition.Type)
	}
	c.refusePartial()
	addTransform(c, c.in, func() filter { return filter{condition} })
}

func (f filter) apply(in record.Record) (record.Record, bool, error) {
	keep, err := f.condition.Eval(in)
	return in, err == nil && keep.Number != 0, err
}

func (f filter) Execute(ctx context.Context, in record.Record, out *emitter) error {
	_, keep, err := f.apply(in)
	if err != nil {
		return reject(ctx, out, in, err)
	}
	if keep {
		out.Emit(in)
	}
	return nil
}

type mapSettings = []settings.Pair[settings.Expression]

// mapper fills new slots in order, so each formula can read those before it.
type mapper struct {
	names    []string
	formulas []formula.Formula
	in       record.Schema
	slab     record.Slab
}

func addMap(c *component, s *mapSettings) {
	c.refusePartial()
	if c.computedCount += len(*s); c.computedCount > maxComputedFields {
		c.Stop(c.line, "bolt %q: the job's maps compute %d fields, and the limit is %d; split the job", c.name, c.computedCount, maxComputedFields)
		return
	}
	model, out := mapper{in: c.in}, c.in.WithoutRoles()
	for i := range *s {
		entry := &(*s)[i]
		f, ok := c.compile(&entry.Value, out)
		if !ok {
			c.blind = true
			continue
		}
		if f.Type == record.Null {
			f.Type = record.Any
		}
		out = out.With(record.Field{Name: entry.Name, Type: f.Type, Optional: f.Optional, Zone: f.Zone})
		model.names, model.formulas = append(model.names, entry.Name), append(model.formulas, f)
	}
	addTransform(c, out, func() *mapper { bolt := model; return &bolt })
}

func (m *mapper) Execute(ctx context.Context, in record.Record, out *emitter) error {
	r, _, err := m.apply(in)
	if err != nil {
		return reject(ctx, out, in, err)
	}
	out.Emit(r)
	return nil
}

func (m *mapper) apply(in record.Record) (_ record.Record, _ bool, err error) {
	r, bytes := m.slab.Widen(in, m.in.Width+len(m.formulas)), 0
	computed := r.Values[m.in.Width:]
	for i := range m.formulas {
		computed[i], err = m.formulas[i].Eval(r)
		if bytes += len(computed[i].Text); bytes > maxComputedBytes {
			err = errComputedBytes
		}
		if err != nil {
			clear(computed) // the slab would keep them alive
			return r, false, fmt.Errorf("field %q: %w", m.names[i], err)
		}
	}
	return r, true, nil
}
