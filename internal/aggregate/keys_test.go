package aggregate

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func checkCounts(t interface{ Fatalf(string, ...any) }, expected int, keys []string) {
	got, counts := NewTable(NewPlan(Column{Op: Count}), expected), map[string]int64{}
	for _, key := range keys {
		if known := got.Recount(key); known != (counts[key] > 0) {
			t.Fatalf("%q is known: %v, after it came %d times", key, known, counts[key])
		} else if !known {
			if group, err := got.Add(key, Row{Values: []Value{{Number: 1}}}); err != nil || group != len(counts) {
				t.Fatalf("%q got the group %d and the error %v, want %d", key, group, err, len(counts))
			}
		}
		counts[key]++
	}
	for group := range got.Len() {
		key := got.Key(group)
		if count := got.Row(group).Values[0].Number; count != counts[key] {
			t.Fatalf("%q is counted %d times, want %d", key, count, counts[key])
		}
	}
}

func TestTableTellsApartKeysThatDifferInOneByteOrInLength(t *testing.T) {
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
	checkCounts(t, 0, keys)
}

func TestTableAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringOfN(rapid.RuneFrom([]rune("\x00aé")), 0, shortKey+4, -1)
		checkCounts(t, rapid.IntRange(0, 40).Draw(t, "expected"), rapid.SliceOfN(key, 0, 300).Draw(t, "keys"))
	})
}

func TestTableDoesNotTrustALongKeysHash(t *testing.T) {
	got, key := newKeys(0), strings.Repeat("a", shortKey+1)
	got.add(key)
	got.list[0] = strings.Repeat("b", shortKey+1) // as if it had the same hash
	if got.find(key) != nil {
		t.Error("one key is taken for another")
	}
}
