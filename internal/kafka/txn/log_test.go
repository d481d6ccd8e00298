package txn

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/txn"
)

func TestVersion1StaysAsItIs(t *testing.T) {
	lane := txn.Lane{Topology: "counts", Spout: "lines", Partition: "text/3"}
	state := txn.LaneState{
		Claim: txn.Claim{Lane: lane, Lineage: "ABC", Epoch: 2}, TxID: 7,
		Open: []txn.OpenBatch{{TxID: 8, Metadata: []byte("{}")}}, Positions: map[string][]byte{"text/3": []byte("42")},
	}
	s := New(conn.Settings{}, "state")
	v := newView()
	first, second := s.log.laneRecord(state, false), s.log.positionRecord(lane, txn.Move{Partition: "text/3", To: []byte("42")})
	stored, err := os.ReadFile("testdata/state-v1.txt")
	if got := fmt.Sprintf("%s\t%s\n%s\t%s\n", first.Key, first.Value, second.Key, second.Value); err != nil || got != strings.ReplaceAll(string(stored), "\r", "") {
		t.Fatalf("it is written as\n%s%v", got, err)
	}
	for line := range strings.Lines(string(stored)) {
		key, value, _ := strings.Cut(line, "\t")
		if err := v.apply([]byte(key), []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	if got := v.state(lane, map[string][]byte{"text/3": []byte("inherited")}); !reflect.DeepEqual(got, state) {
		t.Errorf("it is read as %+v", got)
	}
	// Workers of two releases must fence each other.
	if id := s.writer(lane).transactionalID(); id != "state.fa8d4b5dfbfc17cd2b063388" {
		t.Errorf("the transactional id is %s", id)
	}
	for value, want := range map[string]string{`{"version":4,"epoch":"x"}`: "version 4", `{}`: "damaged", ``: "damaged", `{"version":1,"epoch":-1}`: "damaged"} {
		if err := v.apply(first.Key, []byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

func TestVersion2AddsShapes(t *testing.T) {
	spout, v := txn.Lane{Topology: "counts", Spout: "lines"}, newView()
	r := newLog(conn.Settings{}, "state").record(kindShape, spout, entry{Shape: "{}"})
	stored, err := os.ReadFile("testdata/state-v2.txt")
	if got := fmt.Sprintf("%s\t%s", r.Key, r.Value); err != nil || got != strings.TrimSpace(string(stored)) {
		t.Fatalf("it is written as\n%s%v", got, err)
	}
	if err := v.apply(r.Key, r.Value); err != nil || v.shapes[spout].Shape != "{}" {
		t.Errorf("it is read as %+v, %v", v.shapes, err)
	}
}

func TestVersion3AddsOutboxes(t *testing.T) {
	l, v := newLog(conn.Settings{}, "state"), newView()
	want := &outboxView{id: "ID", storedOutbox: storedOutbox{"counts", "lines", "text/3", "notify", true, 1, 7}, slots: map[string]*storedParcel{}}
	var got string
	for _, r := range []*kgo.Record{
		l.outboxRecord("ID", &want.storedOutbox), l.put(want, "", &storedParcel{Number: 6, Effects: 1, Data: []byte("a")}),
		l.put(want, "", &storedParcel{Number: 7, Effects: 2, Written: 1700000000000, Data: []byte("b")}),
		l.put(want, "", &storedParcel{Number: 7, Refused: true, Effects: 2, Data: []byte("c")}), l.put(want, "1", nil),
	} {
		got += fmt.Sprintf("%s\t%s\n", r.Key, r.Value)
		if err := v.apply(r.Key, r.Value); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile("testdata/state-v3.txt"); err != nil || got != strings.ReplaceAll(string(stored), "\r", "") {
		t.Fatalf("it is written as\n%s%v", got, err)
	}
	if want.nextSlot = 0; !reflect.DeepEqual(v.outboxes["ID"], want) {
		t.Errorf("it is read as %+v", v.outboxes["ID"])
	}
}

func FuzzApply(f *testing.F) {
	f.Add([]byte(`["lane","a","b",""]`), []byte(`{"version":1,"epoch":1}`))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		v := newView()
		if err := v.apply(key, value); err != nil && len(v.lanes)+len(v.positions) > 0 {
			t.Error("a record that was refused has had an effect")
		}
	})
}
