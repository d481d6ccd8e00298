package cluster

import (
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/kafka/conn"
	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

// sends reports whether a stage ends in a crossing that is wanted.
func (l *layout) sends(stage string, wanted func(*crossing) bool) bool {
	return slices.ContainsFunc(l.crossings, func(c *crossing) bool {
		return wanted(c) && slices.ContainsFunc(c.edges, func(e edge) bool { return l.stages[e.From] == stage })
	})
}

func (l *layout) sendsOn(stage string) bool {
	return l.sends(stage, func(c *crossing) bool { return c.batched })
}

// movesToKafka reports whether a stage commits through Kafka instead of in the user's store.
func (l *layout) movesToKafka(stage string) bool {
	return l.sendsOn(stage) && inKafka(l.stores[stage]) == nil && !l.usesOutbox(stage)
}

// usesOutbox reports whether a stage has to commit in a database, and so sends its tuples after the commit.
func (l *layout) usesOutbox(stage string) bool {
	return l.sendsOn(stage) && inKafka(l.stores[stage]) == nil &&
		slices.ContainsFunc(l.plan.Components, func(c gale.ComponentPlan) bool { return c.Kind == gale.KindCommitter && l.stages[c.Name] == stage })
}

// inKafka returns nil for a store that is not Kafka's.
func inKafka(store txn.Store) *kafkatxn.Store {
	s, _ := store.(*kafka.Store)
	return (*kafkatxn.Store)(s)
}

// describeStages tells the lanes where they stand among the crossings.
func (l *layout) describeStages() map[string]txnrun.Stage {
	stages := map[string]txnrun.Stage{}
	for name := range l.stores {
		stages[name] = txnrun.Stage{Tells: l.timed[name] && l.sends(name, func(c *crossing) bool { return c.timed })}
	}
	for _, c := range l.crossings {
		if !c.batched {
			continue
		}
		stage := stages[c.receiver()]
		stage.Place = func(name string) (index, n int) {
			partition, _ := conn.ParsePartition(name) // as the consumer has listed it
			return int(partition.Number), c.partitions
		}
		for _, e := range c.edges {
			if from := l.stages[e.From]; c.timed && l.timed[from] && !slices.Contains(stage.From, from) {
				stage.From, stage.Marks = append(stage.From, from), marksIn
			}
		}
		stages[c.receiver()] = stage
	}
	return stages
}
