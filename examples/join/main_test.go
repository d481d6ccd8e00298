package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// printer fails its first few writes.
type printer struct {
	strings.Builder
	jams int
}

func (p *printer) Write(b []byte) (int, error) {
	if p.jams > 0 {
		p.jams--
		return 0, errors.New("paper jam")
	}
	return p.Builder.Write(b)
}

func TestJoin(t *testing.T) {
	for name, jams := range map[string]int{"smooth": 0, "a failed receipt replays both halves": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				receipts, rejects := &printer{jams: jams}, new(strings.Builder)
				orders := []order{{1, "kite"}, {2, "sail"}, {3, "windmill"}}
				if err := run(t.Context(), orders, []payment{{3, 99000}, {1, 1250}}, receipts, rejects); err != nil {
					t.Fatal(err)
				}
				want := []string{"order 1: kite, paid 1250 cents\n", "order 3: windmill, paid 99000 cents\n"}
				if got := slices.Sorted(strings.Lines(receipts.String())); !slices.Equal(got, want) {
					t.Errorf("receipts %q, want %q", got, want)
				}
				if got := rejects.String(); !strings.HasPrefix(got, "rejected from orders: {id:2 item:sail}: ") ||
					!strings.Contains(got, `"join"`) || strings.Count(got, "\n") != 1 {
					t.Errorf("rejects %q", got)
				}
			})
		})
	}
}
