package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/job/internal/suggest"
)

type clusterSettings struct {
	App            string         `job:"app" doc:"The start of the names of the topics and groups that gale creates. The default is the job's name."`
	Partitions     int            `job:"partitions" range:"1 10000" doc:"Of each topic that an edge crosses through. The default is 12."`
	Cross          []string       `job:"cross" doc:"Bolts whose input goes through Kafka whatever its grouping."`
	Local          []string       `job:"local" doc:"Bolts whose input stays in each worker whatever its grouping."`
	OwnInput       []string       `job:"own_input" doc:"Spouts of which each worker's copy reads input of its own, such as its machine's log."`
	SessionTimeout time.Duration  `job:"session_timeout" doc:"How long a worker may be silent before its work moves. The default is 20s."`
	HangTimeout    *time.Duration `job:"hang_timeout" doc:"How long a task may hang before its worker gives up."`
	Upgrade        bool           `job:"upgrade" doc:"Lets this job replace a different one under the same app."`
}

// crossing returns the bolt's name if a stage of an exactly-once job starts there.
func (b *builder) crossing(c *component) string {
	apart := b.exact && slices.ContainsFunc(c.inputs, func(in input) bool { return in.source.stage != c.inputs[0].source.stage })
	if b.clustered() && (apart || c.keepsState() || slices.Contains(b.settings.Cluster.Cross, c.name)) {
		return c.name
	}
	return ""
}

// setCluster makes the job run on Kafka if the file says so, and returns the function that checks its wiring.
func (b *builder) setCluster() func() (gale.Plan, error) {
	s := b.settings.Cluster
	if !b.clustered() || b.Faulty(s) {
		return b.t.Plan
	}
	connection, app := b.kafkaConnection(b.Line(s), nil), cmp.Or(s.App, b.kafkaName())
	options := b.stateOptions()
	if s.Partitions > 0 {
		options = append(options, cluster.Partitions(s.Partitions))
	}
	if s.SessionTimeout > 0 {
		options = append(options, cluster.SessionTimeout(s.SessionTimeout))
	}
	if s.HangTimeout != nil {
		options = append(options, cluster.HangTimeout(*s.HangTimeout))
	}
	if s.Upgrade {
		options = append(options, cluster.Upgrade())
	}
	for _, c := range b.named(s.OwnInput, "spout") {
		options = append(options, cluster.OwnInput(c.name))
	}
	for _, c := range b.named(s.Local, "bolt") {
		options = append(options, cluster.Local(c.name))
	}
	for _, c := range b.named(s.Cross, "bolt") {
		options = append(options, cluster.Cross(c.name))
	}
	for _, c := range b.all {
		for _, in := range c.inputs {
			// With its dead letters sent on too, a stage that has no state or sink commits in Kafka, and spares the database.
			if stage := in.source.stage; b.stateDatabase() != nil && b.crossing(c) != "" && !b.commits(stage) {
				options = append(options, cluster.Cross(lettersOf(stage)))
			}
		}
	}
	b.checkShared(s)
	b.job.run = func(ctx context.Context) error { return cluster.Run(ctx, b.t, connection, app, options...) }
	return func() (gale.Plan, error) {
		plan, err := cluster.Plan(b.t, app, options...)
		own, _ := b.t.Plan()
		b.job.info.Finite = b.job.info.Finite && len(plan.Components) <= len(own.Components) // a crossing never ends
		return plan, err
	}
}

// commits reports whether a stage has a stateful bolt or a sink.
func (b *builder) commits(stage string) bool {
	return slices.ContainsFunc(b.all, func(c *component) bool { return c.stage == stage && (c.sink || c.keyed != nil) })
}

// named finds the spouts or the bolts in a list of names.
func (b *builder) named(names []string, sort string) (found []*component) {
	var valid []string
	for _, c := range b.all {
		if (c.spout != nil) == (sort == "spout") {
			valid = append(valid, c.name)
		}
	}
	for i, name := range names {
		if slices.Contains(valid, name) {
			found = append(found, b.find(name))
		} else {
			b.ComplainAt(b.Line(&names[i]), "%q is no %s; %s", name, sort, suggest.Hint(name, valid))
		}
	}
	return found
}

// checkShared refuses now what the run would: state and input that workers cannot share.
func (b *builder) checkShared(s *clusterSettings) {
	if db := b.stateDatabase(); db != nil && !db.address.Remote() {
		b.ComplainAt(b.Line(b.settings.State), "workers cannot share a SQLite file; keep the state in PostgreSQL or in a Kafka topic")
	}
	for _, c := range b.all {
		switch name := cmp.Or(c.kind, &kind{}).name; {
		case c.bolt != nil && b.exact && name == "file":
			c.complain(nil, "workers commit apart, and cannot share a file exactly once; write to a table or a topic")
		case c.spout == nil || name == "kafka" || name == "":
		case b.exact:
			c.complain(nil, "in a cluster, only a kafka spout can be exactly-once")
		case (name == "file" || name == "shell") && !slices.Contains(s.OwnInput, c.name):
			c.complain(nil, "every worker would read the same input; if each has its own, list the spout under own_input")
		}
	}
}
