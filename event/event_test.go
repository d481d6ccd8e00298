package event

import "testing"

func TestChildrenOfSiblingsHavePlacesOfTheirOwn(t *testing.T) {
	seen := map[Stamp]bool{}
	for i := range 40 {
		parent := Stamp{}.Child(i)
		for n := range 3000 {
			child := parent.Child(n)
			if seen[child] || n > 0 && child.Compare(parent.Child(n-1)) <= 0 {
				t.Fatalf("child %d of child %d has a place that is taken, or out of order", n, i)
			}
			seen[child] = true
		}
	}
}
