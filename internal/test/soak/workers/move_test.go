//go:build soak && unix

package workers

import (
	"math"
	"strings"
	"testing"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
)

func TestSoakOfAMoveFromOneProcessToSeveral(t *testing.T) {
	r := newTrial(t, kafkatest.Real(t), testservice.Shared(t, testservice.StartPostgres, testservice.Config{}), shape{clicks: 3, orders: 2, payments: 1, crossings: 3}, 1)
	r.feed(45)
	if !r.await(r.launch(aloneToEnd)) {
		t.Fatal("the run in one process failed")
	}
	r.check(math.MaxInt64) // with the provisional results, which the workers take back

	r.start(onCluster)
	r.start(onCluster)
	r.feed(45)
	r.check(r.now - lateness)
	r.stop(0)
	r.stop(0)

	back := r.launch(aloneToEnd)
	r.await(back)
	for _, p := range back {
		if p.ProcessState.Success() || !strings.Contains(p.output(), "crossing") {
			t.Errorf("one process went on without the crossing's tuples: %s", p.output())
		}
	}
}
