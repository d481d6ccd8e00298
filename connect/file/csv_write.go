package file

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/jszwec/csvutil"

	"github.com/gale/gale/connect/file/internal/table"
	"github.com/gale/gale/internal/cell"
)

// rowSink takes one row at a time from csvutil.
type rowSink struct{ fields []string }

func (r *rowSink) Write(fields []string) error {
	r.fields = append(r.fields[:0], fields...)
	return nil
}

func newRowWriter[T any](s csvSettings, header []string) (writer[T], error) {
	if len(header) == 0 {
		return writer[T]{}, errors.New("writing maps as CSV needs their columns; name them with Columns")
	}
	if s.delimiter == ' ' || s.search.NoHeader || s.search.Quotes != "" && s.search.Quotes != cell.Doubled {
		return writer[T]{}, errors.New("CSV is written with a header and doubled quotes, and not between spaces; leave out the options that are for reading")
	}
	row, delimiter := new(rowSink), byte(cmp.Or(s.delimiter, ','))
	encoder := csvutil.NewEncoder(row)
	encoder.AutoHeader = false
	names := slices.Clone(header)
	for i := 0; !s.formulas && i < len(names); i++ {
		names[i] = table.Defuse(names[i])
	}
	return writer[T]{names, delimiter, func(text []byte, value T) ([]byte, error) {
		if byName, ok := any(value).(map[string]string); ok {
			row.fields = row.fields[:0]
			for _, name := range header {
				row.fields = append(row.fields, byName[name])
			}
		} else if given, ok := any(value).(Row); ok {
			if row.fields = append(row.fields[:0], given.Fields...); len(row.fields) != len(header) {
				return text, fmt.Errorf("the row has %d fields and the header %d", len(row.fields), len(header))
			}
		} else if err := encoder.Encode(&value); err != nil {
			return text, err
		}
		for i := 0; !s.formulas && i < len(row.fields); i++ {
			row.fields[i] = table.Defuse(row.fields[i])
		}
		return table.AppendRow(text, row.fields, delimiter), nil
	}}, nil
}
