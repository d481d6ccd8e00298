package ledger

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const bolts = 3

// tree is a message with each unacked tuple written out as the bolt that has it.
type tree struct {
	root   Root
	tuples []int
	failed bool
}

func (m *tree) open() bool { return !m.failed && len(m.tuples) > 0 }

func TestAgainstExplicitTrees(t *testing.T) {
	someBolts := func(least int) *rapid.Generator[[]int] { return rapid.SliceOfN(rapid.IntRange(0, bolts-1), least, 2) }
	rapid.Check(t, func(t *rapid.T) {
		var failed FailedRoots
		var trees []*tree
		l := New(5, bolts, &failed)
		withTuples := func(t *rapid.T) *tree {
			some := slices.DeleteFunc(slices.Clone(trees), func(m *tree) bool { return len(m.tuples) == 0 })
			if len(some) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(some).Draw(t, "message")
		}
		execute := func(t *rapid.T) {
			m := withTuples(t)
			i, children := rapid.IntRange(0, len(m.tuples)-1).Draw(t, "tuple"), someBolts(0).Draw(t, "children")
			var deltas []Delta
			for _, bolt := range children {
				deltas = append(deltas, Delta{m.root, int32(bolt), 1})
			}
			deltas = append(deltas, Delta{m.root, int32(m.tuples[i]), -1})
			m.tuples = append(slices.Delete(m.tuples, i, i+1), children...)
			var want []uint32
			if !m.failed && len(m.tuples) == 0 {
				want = append(want, m.root.Slot())
			}
			if done := l.Apply(deltas, nil); !slices.Equal(done, want) {
				t.Fatalf("done: %v, want %v", done, want)
			}
			for _, slot := range want {
				l.Release(slot)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"emit": func(t *rapid.T) {
				m := &tree{root: l.Open(0), tuples: someBolts(1).Draw(t, "bolts")}
				for _, bolt := range m.tuples {
					l.Add(m.root, int32(bolt), 1)
				}
				trees = append(trees, m)
			},
			"execute": execute, "execute too": execute, "execute as well": execute,
			"fail": func(t *rapid.T) {
				m := withTuples(t)
				if l.Fail(m.root) != m.open() {
					t.Fatalf("Fail did not say %v", m.open())
				}
				if m.open() {
					l.Release(m.root.Slot())
				}
				m.failed = true
			},
			"": func(t *rapid.T) {
				listed, open := maps.Collect(l.All()), 0
				for _, m := range trees {
					if _, ok := listed[m.root]; ok != m.open() || len(m.tuples) > 0 && failed.Has(m.root) != m.failed || m.root.Owner() != 5 {
						t.Fatalf("%+v: listed %v, buried %v", m, ok, failed.Has(m.root))
					}
					if !m.open() {
						continue
					}
					open++
					want := slices.Compact(slices.Sorted(slices.Values(m.tuples)))
					if got := slices.Sorted(maps.Keys(maps.Collect(l.Holders(m.root)))); !slices.Equal(got, want) {
						t.Fatalf("holders: %v, want %v", got, want)
					}
				}
				if l.Len() != open {
					t.Fatalf("Len is %d, want %d", l.Len(), open)
				}
			},
		})
	})
}

func TestTimeoutsRunFromTheStampOrTheExtension(t *testing.T) {
	l := New(0, 1, new(FailedRoots))
	ended := l.Open(1)
	l.Fail(ended)
	l.Release(ended.Slot())
	early, extended := l.Open(1), l.Open(1)
	l.Stamp(2)
	late := l.Open(3)
	l.Stamp(4)
	l.Extend(extended, 5)
	l.Extend(ended, 6)
	want := map[Root]time.Duration{early: 2, late: 4, extended: 5, l.Open(7): unstamped}
	if got := maps.Collect(l.All()); !maps.Equal(got, want) || l.Born(late.Slot()) != 3 {
		t.Errorf("got %v with a birth at %d, want %v and 3", got, l.Born(late.Slot()), want)
	}
}

func TestGenerationsWrapAround(t *testing.T) {
	var failed FailedRoots
	l := New(0, 1, &failed)
	l.slots[0].generation = maxGeneration - 2
	var earlier []Root
	for range 6 {
		root := l.Open(0)
		l.Add(root, 0, 1)
		if root == 0 || root.Slot() != 0 || failed.Has(root) {
			t.Fatalf("the new message %x is untracked, in another slot or already failed", root)
		}
		for _, old := range earlier {
			if done := l.Apply([]Delta{{old, 0, -1}}, nil); len(done) > 0 || l.Fail(old) {
				t.Fatalf("%x ended %x", old, root)
			}
		}
		l.Fail(root)
		l.Release(0)
		earlier = append(earlier, root)
	}
}

func TestRootsKeepTheirPartsAndDifferFromAliases(t *testing.T) {
	largest := newRoot(MaxOwners-1, MaxSlots-1, maxGeneration)
	if largest == NoRoot || largest.Owner() != MaxOwners-1 || largest.Slot() != MaxSlots-1 || largest.generation() != maxGeneration {
		t.Errorf("the largest root is %x", largest)
	}
	for _, n := range []uint32{0, 1, 1<<32 - 1} {
		if alias := Alias(n); alias == 0 || alias.generation() != 0 {
			t.Errorf("Alias(%d) = %x, which could be a root", n, alias)
		}
	}
}
