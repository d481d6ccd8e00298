package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gale/gale/txn"
)

// Backlog is what a bolt has committed and not delivered.
type Backlog struct {
	Bolt    string    `json:"bolt"`
	Records int64     `json:"records"`
	Oldest  time.Time `json:"oldest,omitzero"`
}

// Backlogs lists the bolts that have an outbox in the job's state, by name, those that have left
// the job too. It creates and changes nothing, so it is safe while the job runs.
func (j *Job) Backlogs(ctx context.Context) (backlogs []Backlog, _ error) {
	err := j.withStore(ctx, readOnly, func(s store) error {
		outboxes, err := s.(txn.OutboxStore).Outboxes(ctx, j.topology.Name())
		slices.SortStableFunc(outboxes, func(a, b txn.Outbox) int { return cmp.Compare(a.Name, b.Name) })
		for i, o := range outboxes {
			if i == 0 || o.Name != outboxes[i-1].Name {
				backlogs = append(backlogs, Backlog{Bolt: o.Name})
			}
			b := &backlogs[len(backlogs)-1]
			if b.Records += o.Effects; o.Effects > 0 && (b.Oldest.IsZero() || o.Oldest.Before(b.Oldest)) {
				b.Oldest = o.Oldest.UTC()
			}
		}
		return err
	})
	return backlogs, err
}

// outboxAt reports whether a component of the topology delivers after the commit.
func (b *builder) outboxAt(name string) bool {
	c := b.find(name)
	return c != nil && c.relays
}
