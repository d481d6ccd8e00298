package job

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/multilang"
	"github.com/gale/gale/txn"
)

// spaced matches a command line, but not the path of a program in a folder with a space in its name.
var spaced = regexp.MustCompile(`^[^/\\ ]+ `)

type shellSettings struct {
	Command      []string                   `job:"command,required,blank" doc:"The program and its arguments, as a list. No shell is involved."`
	Fields       fieldList                  `job:"fields,names" enum:"text int decimal bool time any text? int? decimal? bool? time? any?" doc:"The fields that it emits, in order: a list of names, or names with types."`
	Streams      []settings.Pair[fieldList] `job:"streams,names" enum:"text int decimal bool time any text? int? decimal? bool? time? any?" doc:"Its further streams, each with its fields."`
	Config       map[string]any             `job:"config" doc:"Added to the configuration in the handshake."`
	Env          []settings.Pair[string]    `job:"env" doc:"Added to its environment."`
	Dir          settings.Path              `job:"dir" doc:"Its working directory. The default is the job file's folder."`
	HangTimeout  time.Duration              `job:"hang_timeout" doc:"How long it may be silent before it is restarted. The default is 30s, or the job's message_timeout if that is longer."`
	MaxFrameSize settings.Size              `job:"max_frame_size" doc:"The longest message. The default is 16MiB."`
	notation
}

type shellSpoutSettings struct {
	shellSettings
	Finite bool `job:"finite" doc:"Makes its exit with status 0 the end of the input."`
}

type shellBoltSettings struct {
	shellSettings
	InputFields []string      `job:"input_fields" doc:"The fields that it is sent, in order. The default is all."`
	TickEvery   time.Duration `job:"tick_every" doc:"How often it gets a tick tuple. The default is never."`
}

func addShellSpout(c *component, s *shellSpoutSettings) {
	c.needsAtLeastOnce(nil, "a subprocess cannot repeat a batch; read a file, Kafka or Redis")
	c.continues(s.Finite)
	options := c.shellOptions(&s.shellSettings)
	if s.Finite {
		options = append(options, multilang.Finite())
	}
	if len(s.Fields) == 0 && len(s.Streams) == 0 {
		c.complain(nil, `it needs "fields": the names of the values that it emits`)
		return
	}
	stream := addSpout(c, feed[multilang.Values, multilang.ID]{plain: multilang.Spout[multilang.Values](s.Command, options...)})
	c.shellOutlets(&s.shellSettings, stream)
}

func addShellBolt(c *component, s *shellBoltSettings) {
	c.refusePartial()
	if c.totals {
		c.complain(nil, `nothing would wait for a subprocess to finish an aggregate's totals; write them to a file, and give that to the program`)
	}
	fields := c.fields(s.InputFields)
	options := append(c.shellOptions(&s.shellSettings), multilang.InputFields(record.Schema{Fields: fields}.Names()...))
	in := gale.Convert(c.input(nil), func(r record.Record) record.Named { return record.Named{Fields: fields, Record: r} })
	var stream gale.Stream[multilang.Values]
	if c.exact {
		options = append(options, multilang.TickInBatches(s.TickEvery))
		stream = txn.AddBatchBolt(c.t, c.name, in, multilang.BatchBolt[record.Named, multilang.Values](s.Command, options...), c.parallelism())
		c.collectRejects(stream, c.in)
	} else {
		stream = gale.AddBolt(c.t, c.name, in, multilang.Bolt[record.Named, multilang.Values](s.Command, options...), c.parallelism(), gale.TickEvery(s.TickEvery))
	}
	c.shellOutlets(&s.shellSettings, stream)
	c.sink = len(c.outlets) == 0
}

func (c *component) shellOptions(s *shellSettings) []multilang.CommandOption {
	if len(s.Command) == 1 && spaced.MatchString(s.Command[0]) {
		c.complain(&s.Command, "the command is one string with spaces; write a list, such as [python3, split.py]")
	}
	options := []multilang.CommandOption{multilang.Dir(c.dir), multilang.Config(s.Config)}
	if s.Dir != "" {
		options[0] = multilang.Dir(string(s.Dir))
	}
	if len(s.Fields) > 0 {
		options = append(options, multilang.OutputFields(namesOf(s.Fields)...))
	}
	for i, stream := range s.Streams {
		if len(stream.Value) == 0 || stream.Name == gale.DefaultStream {
			c.complain(&s.Streams[i].Name, `the stream %q needs its fields, and those of the default stream go under "fields"`, stream.Name)
		}
		options = append(options, multilang.Stream(gale.Side[multilang.Values](stream.Name), namesOf(stream.Value)...))
	}
	for _, variable := range s.Env {
		options = append(options, multilang.Env(variable.Name+"="+variable.Value))
	}
	if s.HangTimeout > 0 {
		options = append(options, multilang.HangTimeout(s.HangTimeout))
	}
	if s.MaxFrameSize > 0 {
		options = append(options, multilang.MaxFrameSize(int(s.MaxFrameSize)))
	}
	return options
}

func (c *component) shellOutlets(s *shellSettings, main gale.Stream[multilang.Values]) {
	options := c.parseOptions(&s.notation)
	if len(s.Fields) > 0 {
		c.outlets[gale.DefaultStream] = c.shellOutlet("parse", main, s.Fields, options)
	}
	for _, stream := range s.Streams {
		c.outlets[stream.Name] = c.shellOutlet(stream.Name+"/parse", gale.Side[multilang.Values](stream.Name).Of(main), stream.Value, options)
	}
}

func (c *component) shellOutlet(suffix string, stream gale.Stream[multilang.Values], list fieldList, options parse.Options) *outlet {
	var raw record.Schema
	for _, name := range namesOf(list) {
		raw = raw.With(record.Field{Name: name, Type: record.Any, Optional: true})
	}
	o := convertedOutlet(stream, raw, func(values multilang.Values) record.Record {
		r := record.New(raw.Width, record.Origin{})
		for i, value := range values[:min(len(values), raw.Width)] {
			value = spellNonFinite(value)
			if text, ok := value.(string); ok {
				r.Values[i] = record.OfText(text)
			} else {
				encoded, _ := json.Marshal(value) // it was JSON a moment ago
				r.Values[i] = record.OfJSON(encoded)
			}
		}
		return r
	})
	// In a cluster the values must be records before they can cross.
	if o.direct = true; c.settings.Cluster == nil && !slices.ContainsFunc(list, func(f settings.Pair[string]) bool { return f.Value != "" }) {
		return o
	}
	return c.parseOutlet(suffix, o, typed(list, anyField), options, fromSlots)
}

// spellNonFinite makes text of each NaN and infinity, which no type of a job holds.
func spellNonFinite(value any) any {
	switch v := value.(type) {
	case json.Number:
		if v == "NaN" || strings.HasSuffix(string(v), "Infinity") {
			return string(v)
		}
	case []any:
		list := make([]any, len(v))
		for i, inner := range v {
			list[i] = spellNonFinite(inner)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, inner := range v {
			object[key] = spellNonFinite(inner)
		}
		return object
	}
	return value
}
