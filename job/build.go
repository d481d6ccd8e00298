package job

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/txn"
)

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_. -]{0,99}$`)

// builder makes a Job of a decoded file. It goes on after a mistake, to find the others.
type builder struct {
	*settings.Decoder
	settings *jobSettings
	dir      string
	logger   *slog.Logger
	exact    bool
	job      *Job
	t        *gale.Topology
	all      []*component

	store       txn.Store // a stand-in for a database, which is only opened for a run
	kafkaStore  *kafka.Store
	databases   map[settings.Address]*database
	reads       []fileInput
	writes      map[string]string // who writes each file
	rejects     []rejects
	handle      func(context.Context, gale.DeadLetter) error
	incremental string // a spout whose later runs go on where this one ends, or that never ends

	replay     *replay // set in a pass that replays letters
	letterPath string  // of their file, if they have one

	adder    *component // at least once: the first sink that adds to stored totals
	raisedBy *component // that sink, when the job is built again on the exactly-once path

	oneOff  bool   // it is raised for its stateful bolts, and keeps their state in memory
	scratch string // the private folder of a one-off job's run
	spool   string // the file there that has standard input
	final   bool   // the end of the input closes every window for good

	fieldCount, computedCount int // toward the limits
}

func newBuilder(d *settings.Decoder, s *jobSettings, dir string, logger *slog.Logger) *builder {
	var options []gale.TopologyOption
	if logger != nil {
		options = append(options, gale.Logger(logger))
	}
	if s.MessageTimeout != nil {
		options = append(options, gale.MessageTimeout(*s.MessageTimeout))
	}
	if s.DrainTimeout != nil {
		options = append(options, gale.DrainTimeout(*s.DrainTimeout))
	}
	if s.Retry != nil {
		if line := d.Line(&s.Retry.Attempts); line > 0 && s.Retry.Attempts == 0 && !d.Faulty(s.Retry) {
			d.ComplainAt(line, "attempts counts the first try too; write 1 for no retry, or -1 for no limit")
		}
		options = append(options, gale.Retry(gale.RetryPolicy(*s.Retry)))
	}
	t := gale.New(s.Name, options...)
	exact := s.Guarantee == exactlyOnce
	return &builder{
		Decoder: d, settings: s, dir: dir, logger: logger, exact: exact, t: t,
		job:       &Job{topology: t, run: t.Run, info: Info{ExactlyOnce: exact, Finite: true}},
		databases: map[settings.Address]*database{}, writes: map[string]string{},
	}
}

// components lists the entries of a value of a [listType].
func (b *builder) components(list reflect.Value, kinds []kind) (components []*component) {
	for i := range list.Len() {
		name, value := list.Index(i).Field(0), list.Index(i).Field(1)
		c := &component{builder: b, name: name.String(), line: b.Line(name.Addr().Interface()), outlets: map[string]*outlet{}}
		c.entry = value.Addr().Interface()
		c.spout, _ = value.Field(0).Addr().Interface().(*spoutSettings)
		c.bolt, _ = value.Field(0).Addr().Interface().(*boltSettings)
		for k := range kinds {
			if given := value.Field(k + 1); !given.IsNil() {
				c.kind, c.own = &kinds[k], given.Interface()
			}
		}
		components = append(components, c)
	}
	return components
}

func (b *builder) find(name string) *component {
	if at := slices.IndexFunc(b.all, func(c *component) bool { return c.name == name }); at >= 0 {
		return b.all[at]
	}
	return nil
}

func (b *builder) build(spouts, bolts []*component) *Job {
	if n := len(spouts) + len(bolts); n > maxComponents {
		b.Stop(0, "the job has %d spouts and bolts, and the limit is %d; split it", n, maxComponents)
	}
	if b.Stopped() {
		return nil
	}
	b.checkName(b.Line(&b.settings.Name), b.settings.Name)
	for _, c := range slices.Concat(spouts, bolts) {
		if b.checkName(c.line, c.name); b.find(c.name) != nil {
			c.complain(nil, "a spout has this name too; rename one of them")
		}
		b.all = append(b.all, c)
	}
	for _, c := range bolts {
		c.nameInputs()
	}
	b.planLanes()
	b.setState()
	for _, c := range b.all {
		b.visit(c, nil)
	}
	if b.final && !b.job.info.Finite {
		b.ComplainAt(0, "a final run closes the windows when the input ends, and this job's never does; remove follow, or set read_to_end")
	}
	b.setDeadLetters()
	plan := b.setCluster()
	if len(b.Mistakes) > 0 {
		return nil
	}
	var err error
	if b.job.plan, err = plan(); err != nil {
		for line := range strings.Lines(err.Error()) {
			b.ComplainAt(b.lineOfFirstNamed(line), "%s", strings.TrimSpace(strings.TrimPrefix(line, "gale: ")))
		}
		return nil
	}
	b.setShape()
	b.job.builder = b
	return b.job
}

func (b *builder) checkName(line int, name string) {
	if name != "" && !validName.MatchString(name) {
		b.ComplainAt(line, "the name %.60q must begin with a letter or a digit, and have at most 100 of those, spaces and _ . -", name)
	}
}

// lineOfFirstNamed places a mistake that the engine found.
func (b *builder) lineOfFirstNamed(message string) int {
	_, name, _ := strings.Cut(message, `"`)
	if c := b.find(name[:max(0, strings.IndexAny(name, `"/`))]); c != nil {
		return c.line
	}
	return b.Line(&b.settings.Cluster)
}

// visit adds a component, after those that feed it.
func (b *builder) visit(c *component, path []string) {
	if c.visited || b.Stopped() {
		return
	}
	if c.stage = c.name; c.lane != nil && c.lane != c {
		b.visit(c.lane, nil)
	}
	if c.bolt != nil {
		path = append(path, c.name)
		for i := range c.bolt.Input {
			b.connect(c, &c.bolt.Input[i], path)
		}
		c.mergeInputs()
		c.inheritOrder()
		c.inheritTime()
	}
	if c.visited = true; c.kind != nil && !b.Faulty(c.own) && !b.Stopped() {
		c.kind.add(c, c.own)
		c.setTime()
		c.checkState()
		c.checkWidth()
	}
}

func (b *builder) connect(c *component, in *inputSettings, path []string) {
	source := b.find(in.From)
	switch at := slices.Index(path, in.From); {
	case b.Faulty(in):
	case source == nil:
		var names []string
		for _, other := range b.all {
			if other != c {
				names = append(names, other.name)
			}
		}
		c.complain(&in.From, "the input %q is no spout or bolt; %s", in.From, suggest.Hint(in.From, names))
	case at >= 0 && source.bolt != nil:
		c.complain(&in.From, "its input comes from itself (%s <- %s); a job cannot have a cycle", strings.Join(path[at:], " <- "), in.From)
	default:
		b.visit(source, path)
		if o := source.outlet(c, in); o != nil {
			c.inputs = append(c.inputs, input{in, source, o})
			c.stage = cmp.Or(b.crossing(c), source.stage)
			return
		}
	}
	c.blind = true
}

// subscribers lists the bolts that name c as an input.
func (b *builder) subscribers(c *component) (bolts []*component) {
	for _, other := range b.all {
		if other.bolt != nil && slices.ContainsFunc(other.bolt.Input, func(in inputSettings) bool { return in.From == c.name }) {
			bolts = append(bolts, other)
		}
	}
	return bolts
}
