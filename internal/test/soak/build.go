package main

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/sqldb"
)

// The files on a trial's disk, beside one for each file sink.
const (
	databaseFile  = "results.db"
	positionsFile = "positions"
	lettersFile   = "dead-letters"
	lettersTable  = "dead_letters"
)

// builder makes a topology of a design, with settings that differ in each life.
type builder struct {
	order
	*design
	dice     dice
	topology *gale.Topology
	db       *sqldb.DB
	faults   *injector
	records  gale.Stream[file.Record[item]]
	streams  map[*node]gale.Stream[item]
}

func (b *builder) path(name string) string { return filepath.Join(b.Disk, name) }

func (b *builder) tasks() gale.Option { return gale.Parallelism(b.dice.between(1, 4)) }

func (b *builder) reading() (options []file.Option) {
	if b.Follow {
		options = append(options, file.Follow())
	}
	return options
}

func (b *builder) spoutOptions() []gale.SpoutOption {
	return []gale.SpoutOption{
		b.tasks(), gale.MessageTimeout(b.faults.timeout),
		gale.Retry(gale.RetryPolicy{Attempts: b.attempts, Backoff: b.dice.millis(1, 20), MaxBackoff: 100 * time.Millisecond}),
	}
}

func fileFormat(k kind) file.Format[item] {
	if k == csvSink {
		return file.CSV[item]()
	}
	return file.JSONLines[item]()
}

var itemColumns = []sqldb.Column[item]{
	sqldb.Int("id", func(v item) int64 { return v.ID }),
	sqldb.Text("path", func(v item) string { return v.Path }),
}

func byID(v item) gale.Key { return gale.IntKey(v.ID) }

func (b *builder) input(n *node) gale.Input[item] {
	if len(n.inputs) == 0 {
		return gale.Convert(b.records.Shuffle(), func(r file.Record[item]) item { return r.Value })
	}
	var inputs []gale.Input[item]
	for _, e := range n.inputs {
		stream := b.streams[e.from]
		if e.stream != gale.DefaultStream {
			stream = e.stream.Of(stream)
		}
		inputs = append(inputs, grouped(stream, e.grouping))
	}
	return gale.Merge(inputs...)
}

func grouped(stream gale.Stream[item], grouping gale.Grouping) gale.Input[item] {
	switch grouping {
	case gale.GroupingByKey:
		return stream.ByKey(byID)
	case gale.GroupingPartialKey:
		return stream.PartialKey(func(v item) gale.Key { return gale.IntKey(v.ID % 5) })
	case gale.GroupingGlobal:
		return stream.Global()
	case gale.GroupingDirect:
		return stream.Direct()
	case gale.GroupingAll:
		return gale.Convert(stream.All(), func(v item) item { v.broadcast = true; return v })
	case gale.GroupingCustom:
		return stream.Custom(func(_ gale.Task, tasks []int) func(item) []int {
			return func(v item) []int { return tasks[int(v.ID/10)%len(tasks):][:1] }
		})
	}
	return stream.Shuffle()
}

// station is what every kind of bolt knows of its node and task.
type station struct {
	*node
	task   gale.Task
	faults *injector
	defect defect
	drag   int     // one tuple in so many takes a millisecond
	direct [][]int // the tasks of each direct subscriber
}

func (b *builder) stations(n *node) func(gale.Task) *station {
	model := station{node: n, faults: b.faults, drag: pick(b.dice, 20, 100, 1000)}
	if len(n.inputs) == 0 {
		model.defect = b.Defect
	}
	return func(task gale.Task) *station {
		s := model
		s.task = task
		for _, c := range task.Plan().Components {
			if slices.ContainsFunc(n.outputs, func(e *edge) bool { return e.stream == directStream && slices.Contains(e.to.entries(), c.Name) }) {
				s.direct = append(s.direct, c.Tasks)
			}
		}
		return &s
	}
}

func (s *station) owns(in item) bool { return !in.broadcast || int(in.ID)%s.task.Count == s.task.Index }

// suffer is where a tuple meets the faults.
func (s *station) suffer(ctx context.Context) error {
	if rand.N(s.drag) == 0 {
		time.Sleep(time.Millisecond)
	}
	return s.faults.strike(ctx, site{s.node, false})
}

func (s *station) sufferEnding(ctx context.Context) error {
	return s.faults.strike(ctx, site{s.node, true})
}

// route calls send for each emit that an item causes. The task is 0 unless the stream is direct.
func (s *station) route(in item, send func(stream gale.Side[item], task int, v item)) {
	for range s.defect.repeats(in.ID) {
		s.transform(in, func(stream gale.Side[item], v item) {
			if stream != directStream {
				send(stream, 0, v)
				return
			}
			for _, tasks := range s.direct {
				send(stream, tasks[int(v.ID)%len(tasks)], v)
			}
		})
	}
}

func (s *station) emit(in item, out *gale.Emitter[item]) {
	s.route(in, func(stream gale.Side[item], task int, v item) {
		to := stream.Emitter(out)
		if task != 0 {
			to = to.To(task)
		}
		to.Emit(v)
	})
}
