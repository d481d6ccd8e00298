package read

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/test/kafkatest"
)

func TestMoveForAnEarlierAssignmentIsUndone(t *testing.T) {
	c, old := midway(Config{Group: "group"})
	brokers, _ := kafkatest.Fake(t)
	c.client = brokers.Client()
	moves := map[*Claim]kgo.EpochOffset{old: old.place(old.fetched)}
	current := c.newClaim(old.Partition, unchecked(2))
	if c.move(moves); !current.needsSeek {
		t.Error("the claim would take the records from offset 10 on for those from 2 on")
	}
}

func TestSeekKeepsWhatIsFetchedOnlyIfThatComesNext(t *testing.T) {
	for offset, keeps := range map[int64]bool{4: false, 5: true, 6: false} {
		c, old := midway(Config{Group: "group"})
		p := c.seek(old.Partition, unchecked(offset), 3)
		records, _, _ := p.Take(1)
		if (len(records) == 1) != keeps || p.needsSeek == keeps || p.finished.Load() != 3 {
			t.Errorf("at %d: got %d records, misplaced %v, finished %d", offset, len(records), p.needsSeek, p.finished.Load())
		}
	}
}
