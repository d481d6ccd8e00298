package main

import (
	"strings"
	"testing"
)

func TestOnlyTheAnchoredWordIsReplayed(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const want = "reliable:   stored [one three two], replayed 1\n" +
		"unreliable: stored [one three], replayed 0\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
