package txn

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/gale/gale/internal/txnrun"
)

func FuzzDecodePosition(f *testing.F) {
	f.Add([]byte(`{"version":1,"from":1,"to":3}`))
	f.Add([]byte(`{"version":1,"from":-1}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		r, err := txnrun.DecodePosition[sliceRange](stored)
		if err != nil {
			return
		}
		if len(stored) > 0 && (!json.Valid(stored) || bytes.TrimSpace(stored)[0] != '{') {
			t.Fatalf("%q was taken for %v", stored, r)
		}
		next, n, err := sliceSource[int]{records: make([]int, 5)}.Plan(t.Context(), r, 2)
		if err == nil && (next.From < 0 || next.To > 5 || next.To-next.From != n) {
			t.Fatalf("%d records at %v follow %q", n, next, stored)
		}
	})
}
