package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/connect/kafka"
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

func TestMovedNoteVersion1StaysAsItIs(t *testing.T) {
	stored, err := os.ReadFile("testdata/moved-v1.json")
	if err := cmp.Or(err, checkNote(stored, "app")); err != nil || !bytes.Equal(movedNote("app"), bytes.TrimSpace(stored)) {
		t.Fatalf("it is written as\n%s\n%v", movedNote("app"), err)
	}
	for note, want := range map[string]string{`{"version":2,"application":1}`: "version 2", `{}`: "damaged", string(stored): `another application, "app"`} {
		if err := checkNote([]byte(note), "other"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", note, err, want)
		}
	}
}

// The shape is part of the crossing's name, and the pack has the version.
func TestCrossingLetterVersion1StaysAsItIs(t *testing.T) {
	codec := letterCodec()
	written := codec.Shape + "\n"
	record := kafka.Record{Key: []byte("k"), Headers: []kafka.Header{{Key: "h", Value: []byte{}}}, Time: time.Unix(1, 0).UTC(), Topic: "in", Partition: 3, Offset: 41}
	for _, value := range []any{nil, "text", []byte{0xff}, record} {
		letter := gale.DeadLetter{Component: "c", Stream: "s", Origin: "o", Cause: errors.New("why"), Attempts: 2, Value: value}
		data, err := codec.Append(nil, letter)
		if read, readErr := codec.Decode(data); err != nil || readErr != nil || !reflect.DeepEqual(read, letter) {
			t.Errorf("%+v arrives as %+v, %v, %v", letter, read, err, readErr)
		}
		written += fmt.Sprintf("%x\n", wire.Append(nil, wire.Frame{Value: data}))
	}
	if stored, err := os.ReadFile("testdata/crossing-letter-v1.txt"); err != nil || written != strings.ReplaceAll(string(stored), "\r", "") {
		t.Errorf("it is written as\n%s%v", written, err)
	}
}
