package read

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
)

// midway returns a claim that has fetched offsets 0 to 9, handed out 0 to 4 and finished 0 and 1.
func midway(config Config) (*Consumer, *Claim) {
	config.Report = func(error) {}
	c := &Consumer{config: config, claims: map[conn.Partition]*Claim{}, interrupt: func() {}}
	p := c.newClaim(conn.Partition{Topic: "t"}, unchecked(0))
	var records []*kgo.Record
	for offset := range int64(10) {
		records = append(records, &kgo.Record{Offset: offset})
	}
	p.add(records, 10)
	_, _, _ = p.Take(5)
	p.Finish(2)
	return c, p
}

func TestTruncationSkipsNothingThatIsLeft(t *testing.T) {
	for group, want := range map[string]int64{"": 5, "group": 2} {
		c, p := midway(Config{Group: group, AllowLoss: true})
		c.handleLoss(p, 8)
		if got := c.Claim(p.Partition).Start; got != want {
			t.Errorf("group %q goes on at %d, want %d", group, got, want)
		}
	}
}

func TestBufferedRecordsComeBeforeTheLoss(t *testing.T) {
	c, p := midway(Config{})
	c.handleLoss(p, 50)
	if records, next, err := p.Take(100); len(records) != 5 || next != 10 || err != nil {
		t.Errorf("got %d records up to %d, and %v", len(records), next, err)
	}
	if _, next, err := p.Take(100); next != 10 || !errors.Is(err, conn.ErrLost) {
		t.Errorf("got %v at %d, want ErrLost at 10", err, next)
	}
}
