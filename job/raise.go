package job

import (
	"path/filepath"

	"github.com/gale/gale/job/internal/settings"
)

// addsToTotals notes that the sink adds to what is stored, so that a record which it gets twice counts twice.
func (c *component) addsToTotals() {
	if c.adder == nil && !c.exact {
		c.adder = c
	}
}

// raised returns the builder of the same job on the exactly-once path, for an
// at-least-once job that adds to stored totals. No other path keeps them right
// through a stop or a second run.
func (b *builder) raised() *builder {
	var s stateSettings // not named for the job, so that a renamed job finds its past
	switch sql := b.firstTable(); {
	case sql != nil:
		s.Database = sql.Database
	case b.settings.Cluster != nil:
		s.Topic = "gale.progress"
	default:
		s.Database = settings.Address(filepath.Join(b.dir, "gale.state.db"))
		if s.Database.Remote() {
			s.Database = "./" + s.Database
		}
	}
	b.settings.State, b.settings.Guarantee = &s, exactlyOnce
	raised := newBuilder(b.Decoder, b.settings, b.dir, b.logger)
	raised.raisedBy = b.adder
	return raised
}

// firstTable returns the settings of the sql bolt that adds to totals, or else of any.
func (b *builder) firstTable() *sqlSettings {
	for _, c := range append([]*component{b.adder}, b.all...) {
		if s, ok := c.own.(*sqlSettings); ok {
			return s
		}
	}
	return nil
}
