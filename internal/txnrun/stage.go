package txnrun

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale/gale"
)

// Stage is what a clustered run says of a batch spout, which has a lane for each partition.
type Stage struct {
	Tells bool // it ends in a crossing that takes its marks

	// The rest is set if its source is a crossing.

	From  []string                 // the spouts of the stages whose marks come with the tuples
	Marks func(records any) []Mark // finds them in a []T
	// Place says that a partition has the keys whose owner among n is index.
	Place func(partition string) (index, n int)
}

// StagesKey is the key, in a clustered run's context, of a map from spouts to their Stage.
type StagesKey struct{}

// StageOf returns the zero Stage outside a cluster.
func StageOf(ctx context.Context, spout string) Stage {
	stages, _ := ctx.Value(StagesKey{}).(map[string]Stage)
	return stages[spout]
}

// LaneContext returns what ends with the claim on the lane of a bolt's call.
func LaneContext(ctx context.Context) context.Context { return signalOf(ctx).attempt.lane.ctx }

// CrossingNote is the position that says that a spout's lanes have sent tuples into a crossing.
const CrossingNote = "gale/crossing"

type storedNote struct {
	Version int `json:"version"`
}

// NewCrossingNote returns that position's value.
func NewCrossingNote() []byte { return encodeOwn(storedNote{timeVersion}) }

// checkCrossing refuses a run that would go on without the tuples that are on their way.
func (c *coordinator) checkCrossing(positions map[string][]byte) error {
	onlyDetour := c.own.detoured && len(c.spaces) == 0
	if positions[CrossingNote] != nil && !Clustered(c.task) && !onlyDetour {
		return errors.New("it has run on a cluster with a crossing, which may still hold tuples that it has read; run it with cluster.Run, on one worker if that is enough, or reset the state")
	}
	return nil
}

// surveyed is an assigned source that also knows the partitions of other processes. Its methods are safe for concurrent use.
type surveyed interface {
	AllPartitions() []string
	// Unread returns those of the partitions that have input after their position now.
	Unread(ctx context.Context, positions map[string][]byte) ([]string, error)
}

// checkAssigned refuses what needs one lane, unless a cluster makes up for that.
func (c *coordinator) checkAssigned() error {
	for _, m := range c.members {
		_, isAssigned := m.reader.instance().(assigned)
		_, isSurveyed := m.reader.instance().(surveyed)
		switch {
		case !isAssigned || !c.keepsTime && len(c.members) == 1:
		case !Clustered(c.task):
			return errors.New("each partition of the source is a lane of its own, and time, keyed state and txn.InLaneOf need one lane; read the source in one process, or use cluster.Run")
		case m.timing != nil && !isSurveyed:
			return fmt.Errorf("spout %q has time, and its source cannot say how far other workers have read; use kafka.Source", m.spout)
		}
	}
	return nil
}

// SetStateful notes at wiring time that a bolt keeps keyed state.
func SetStateful(t *gale.Topology, bolt string) {
	m := meetingOf(t)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stateful[bolt] = true
}

// Traits reports whether a component is a timed spout, or a bolt with keyed state.
func Traits(t *gale.Topology, component string) (timed, stateful bool) {
	m := meetingOf(t)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.timed[component], m.stateful[component]
}
