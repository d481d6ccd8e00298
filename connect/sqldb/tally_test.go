package sqldb

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func checkTally(t interface{ Fatalf(string, ...any) }, expected int, keys []string) {
	got, rows, counts := newTally(expected), map[string]int{}, map[string]int64{}
	for _, key := range keys {
		row, known := got.count(key)
		if want, wantKnown := rows[key]; known != wantKnown || row != want {
			t.Fatalf("%q has the row %d (%v), want %d (%v)", key, row, known, want, wantKnown)
		}
		if counts[key]++; !known {
			rows[key] = len(rows)
			got.add(key)
		}
	}
	for row, count := range got.counts {
		key := got.keys[row]
		if count != counts[key] {
			t.Fatalf("%q is counted %d times, want %d", key, count, counts[key])
		}
		delete(counts, key)
	}
	if len(counts) > 0 {
		t.Fatalf("these have no count: %v", counts)
	}
}

func TestTallyTellsApartKeysThatDifferInOneByteOrInLength(t *testing.T) {
	var keys []string
	for _, filler := range []string{"\x00", "a"} {
		for n := range 3 * shortKey {
			key := strings.Repeat(filler, n)
			keys = append(keys, key)
			for i := range n {
				keys = append(keys, key[:i]+"\xff"+key[i+1:], key)
			}
		}
	}
	checkTally(t, 0, keys)
}

func TestTallyAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringOfN(rapid.RuneFrom([]rune("\x00aé")), 0, shortKey+4, -1)
		checkTally(t, rapid.IntRange(0, 40).Draw(t, "expected"), rapid.SliceOfN(key, 0, 300).Draw(t, "keys"))
	})
}

func TestTallyDoesNotTrustALongKeysHash(t *testing.T) {
	got, key := newTally(0), strings.Repeat("a", shortKey+1)
	got.add(key)
	got.keys[0] = strings.Repeat("b", shortKey+1) // as if it had the same hash
	if _, known := got.count(key); known {
		t.Error("one key is taken for another")
	}
}
