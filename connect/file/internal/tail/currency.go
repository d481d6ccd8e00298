package tail

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/internal/number"
)

// knownCurrencies returns each column's currency. It is one for all the files,
// in this run and in later ones, since their amounts go into the same totals.
func (r *Reader) knownCurrencies() (map[string]string, error) {
	if r.currencies == nil {
		known := map[string]string{}
		for l := range r.layouts() {
			if l != nil {
				maps.Copy(known, l.Currencies)
			}
		}
		if len(known) == 0 {
			maps.Copy(known, r.unstoredCurrencies())
		}
		for column, seen := range known {
			if named := r.Table.Currency; named != "" && !number.Agree(seen, named) {
				return nil, fmt.Errorf("amounts in %s have been read from the column %q, and the currency is now set to %s; "+
					"set it back, or start over (for a job, gale state --rebuild --table NAME), so that no total mixes the two", seen, column, named)
			}
		}
		r.currencies = known
	}
	if len(r.currencies) == 0 {
		return nil, nil
	}
	return r.currencies, nil
}

// unstoredCurrencies serves positions of version 1, which have none. It finds
// them again at the start of the last such file that is still there.
func (r *Reader) unstoredCurrencies() map[string]string {
	for _, e := range slices.Backward(r.entries) {
		if e.Layout == nil || e.Layout.LF || e.Layout.Named || e.pipe {
			continue
		}
		c, err := reopen(e.Path, e.Identity)
		if err != nil {
			continue
		}
		head, _ := c.window(0, 0, int(min(e.Mark.reach(), blockSize)), new([]byte))
		cs, _ := charset.Named(e.Layout.Encoding) // checked when it was loaded
		unnamed := *r.Table
		unnamed.Currency = ""
		t := unnamed.Open(e.Layout.Layout)
		for _, record := range find(r.Table.Rules(t.Delimiter, len(head)), cs, head, frame.Start, true, math.MaxInt, nil).Records {
			row, _ := cs.Decode(string(head[record.Start:record.End]))
			if layout, changed := t.Learn(row, nil, nil); changed {
				t = unnamed.Open(layout)
			}
		}
		c.close()
		return t.Currencies
	}
	return nil
}
