package txnrun

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
)

func FuzzDecodeContent(f *testing.F) {
	stored, err := os.ReadFile("../../txn/testdata/metadata-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Add([]byte(`{"version":1,"parts":[null]}`))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		c, err := decodeContent(OpenBatch{1, metadata})
		if err != nil {
			return
		}
		encoded, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeContent(OpenBatch{1, encoded})
		if err != nil || !slices.EqualFunc(c.Parts, again.Parts, func(a, b *part) bool { return a.Partition == b.Partition && a.Records == b.Records }) {
			t.Fatalf("%s came back as %s: %v", metadata, encoded, err)
		}
	})
}
