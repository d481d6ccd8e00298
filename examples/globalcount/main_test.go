package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestCount(t *testing.T) {
	for text, want := range map[string]string{
		"": "0 words\n",
		strings.Repeat("the wind blows\n", 7) + "on": "txid 1: added 6\ntxid 2: added 6\ntxid 3: added 6\ntxid 3: already counted\ntxid 4: added 4\n22 words\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			if err := count(t.Context(), text, &got); err != nil || got.String() != want {
				t.Errorf("got %q, %v; want %q", &got, err, want)
			}
		})
	}
}
