package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// A change here would make every deployed topology a different one, with other topics and groups.
func TestManifestVersion1StaysAsItIs(t *testing.T) {
	topology := gale.New("counts")
	lines := txn.AddSpout(topology, "lines", txn.NewMemoryStore(), txn.FromSlice([]string{}))
	txn.AddCommitter(topology, "count words", lines.ByKey(gale.StringKey), txn.PerAttempt(func(txn.Attempt) txn.BatchBolt[string, gale.None] { return nil }))
	l, err := newLayout(topology, "app", []Option{Cross("count words")})
	if err != nil {
		t.Fatal(err)
	}
	m := l.manifest()
	m.Generation = 1
	written, _ := json.Marshal(m)
	stored, err := os.ReadFile("testdata/manifest-v1.json")
	if err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Fatalf("it is written as\n%s\n%v", written, err)
	}
	first, err := manifest{}.after(stored)
	if won, _ := first.after([]byte(`{"version":1,"generation":1,"facts":["too late"]}`)); err != nil || !slices.Equal(won.Facts, m.Facts) {
		t.Errorf("it is read as %+v, %v", won, err)
	}
	for record, want := range map[string]string{`{"version":2,"facts":1}`: "version 2", `{"version":1}`: "damaged", "hello": "damaged"} {
		if _, err := first.after([]byte(record)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", record, err, want)
		}
	}
}
