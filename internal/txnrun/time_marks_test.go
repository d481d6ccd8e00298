package txnrun

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestTheTimeOfAPartitionsLaneKeepsItsForm(t *testing.T) {
	fixture, err := os.ReadFile("testdata/lane-time-v1.tsv")
	if err != nil {
		t.Fatal(err)
	}
	positions := map[string][]byte{}
	for line := range strings.Lines(string(fixture)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		positions[name] = []byte(value)
		if own, err := checkOwn(name, positions[name]); !own || err != nil {
			t.Errorf("%s: own is %v, %v", name, own, err)
		}
	}
	const partition = "app.visits.0a1b2c3d/4"
	stored, err := TimeOf(positions, partition)
	if err != nil || string(encodeOwn(stored)) != string(positions[timeNameOf(partition)]) || string(NewCrossingNote()) != string(positions[CrossingNote]) {
		t.Errorf("it is written back as %s, %v", encodeOwn(stored), err)
	}
	want := Mark{Version: 1, From: "clicks clicks/0", At: 1577836740000000, QuietAt: []byte(`{"offset":7}`), Live: true, Ended: true}
	if crossed, err := DecodeMark(stored.Marks[markName("clicks", "clicks/0")].Encode()); err != nil || !reflect.DeepEqual(crossed, want) {
		t.Errorf("the mark crosses as %+v, %v", crossed, err)
	}
	if _, err := DecodeMark([]byte(`{"version":2}`)); err == nil || !strings.Contains(err.Error(), "upgrade gale") {
		t.Errorf("a newer mark gives %v", err)
	}
}
