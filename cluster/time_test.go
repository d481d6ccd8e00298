package cluster_test

import (
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/txn"
)

func TestTimeAndSharedLanesAreRefusedBeforeTheStart(t *testing.T) {
	store, source := txn.NewMemoryStore(), txn.FromSlice([]int{1})
	timed, shared := gale.New("timed"), gale.New("shared")
	txn.AddSpout(timed, "in", store, txn.Clocked(source))
	txn.AddSpout(shared, "host", store, source)
	txn.AddSpout(shared, "in", store, source, txn.InLaneOf("host"))
	for _, topology := range []*gale.Topology{timed, shared} {
		if _, err := cluster.Plan(topology, "app"); err == nil || !strings.Contains(err.Error(), `spout "in" has event time or shares a lane`) {
			t.Errorf("got %v", err)
		}
	}
}
