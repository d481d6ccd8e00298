package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestAnAddressWithoutAHostIsLoopback(t *testing.T) {
	for address, want := range map[string]string{
		"8080": "127.0.0.1 8080", ":8080": "127.0.0.1 8080", "0": "127.0.0.1 0",
		"localhost:80": "localhost 80", "0.0.0.0:80": "0.0.0.0 80", "[::1]:80": "::1 80",
		"localhost": " ", "65536": " ", "-1": " ", ":": " ", "job.yaml": " ", "http://localhost:80": " ",
	} {
		host, port, err := splitAddress(address)
		if got := host + " " + port; got != want || (err != nil) != (want == " ") {
			t.Errorf("%q gives %q and %v, want %q", address, got, err, want)
		}
	}
}

func TestASignalHidesNoFailure(t *testing.T) {
	for err, want := range map[error]bool{
		context.Canceled: true,
		fmt.Errorf("connecting: %w", context.Canceled):               true,
		errors.Join(context.Canceled, errors.New("disk full")):       false,
		fmt.Errorf("%w: %w", gale.ErrStopped, context.Canceled):      false,
		fmt.Errorf("%w with 2 messages unfinished", gale.ErrStopped): false,
	} {
		if got := onlyCancelled(err); got != want {
			t.Errorf("%q: got %v", err, got)
		}
	}
}

func TestStateOfSeveralLanes(t *testing.T) {
	kafka, err := os.ReadFile("../../connect/kafka/testdata/position-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	lane := func(partition string, txid int64, open ...txn.OpenBatch) txn.LaneState {
		return txn.LaneState{
			Claim: txn.Claim{Lane: txn.Lane{Spout: "in", Partition: partition}}, TxID: txid, Open: open,
			Positions: map[string][]byte{
				"a": kafka, "b": []byte(`{"version":99,"offset":1}`), "c": []byte("raw\x1b"), "d": []byte(`{"version":1,"id":"5-0"}`),
			},
		}
	}
	got := storedState{job: "job", store: "x.db", lanes: []txn.LaneState{lane("a", 3, txn.OpenBatch{TxID: 4}), lane("b", 9)}}.text()
	want := `job in x.db
  spout in, lane a: txid 3, 1 open batch
  spout in, lane b: txid 9
    a: offset 7
    b: {"version":99,"offset":1}
    c: "raw\u001b"
    d: id 5-0
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
