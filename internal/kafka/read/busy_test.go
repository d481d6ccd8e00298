package read

import (
	"testing"

	"github.com/gale/gale/internal/kafka/conn"
)

func TestAClaimIsBusyUntilAllThatIsKnownIsTaken(t *testing.T) {
	for name, c := range map[string]struct {
		end, fetched, taken int64
		toEnd, busy         bool
	}{
		"at the end":           {5, 5, 5, false, false},
		"not fetched yet":      {9, 5, 5, false, true},
		"newer than that look": {5, 9, 5, false, true},
		"in a finite run":      {5, 5, 5, true, true},
	} {
		consumer := &Consumer{ends: conn.Offsets{{}: c.end}}
		consumer.config.ToEnd = c.toEnd
		if claim := (&Claim{consumer: consumer, fetched: c.fetched, taken: c.taken}); claim.Busy() != c.busy {
			t.Errorf("%s: Busy is %v", name, !c.busy)
		}
	}
}
