package record

// StormTuple gives a subprocess the record's values, in the order of its fields.
func (n Named) StormTuple() []any {
	values := make([]any, len(n.Fields))
	for i, f := range n.Fields {
		values[i] = n.Record.Get(f.Slot)
	}
	return values
}
