package job

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/redis"
	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
)

type redisConnection struct {
	URL      settings.Address `job:"url,required" doc:"The server, as redis://host:6379/0, or rediss:// for TLS."`
	User     string           `job:"user" doc:"The user to log in as."`
	Password string           `job:"password" doc:"The password, best from a variable."`
	tlsSettings
	AllowCleartext bool `job:"allow_cleartext" doc:"Lets the password go without TLS to a server that is not on loopback."`
}

func (c *component) redisOptions(s *redisConnection) []redis.Option {
	if !strings.HasPrefix(string(s.URL), "redis://") && !strings.HasPrefix(string(s.URL), "rediss://") {
		c.complain(&s.URL, "the url must begin with redis:// or rediss://")
	}
	options := []redis.Option{redis.Login(s.User, s.Password), redis.TLS(c.tlsConfig(&s.tlsSettings))}
	if s.AllowCleartext {
		options = append(options, redis.AllowCleartext())
	}
	return options
}

type redisSpoutSettings struct {
	redisConnection
	Streams    []string      `job:"streams,required" doc:"The keys of the streams."`
	Group      string        `job:"group" doc:"At least once: the consumer group. The default is JOB.SPOUT."`
	Consumer   string        `job:"consumer" doc:"At least once: this process's name in the group. The default is the host's."`
	ClaimAfter time.Duration `job:"claim_after" doc:"At least once: how long a consumer may be silent before its entries are taken over. The default is 30s."`
	ReadToEnd  bool          `job:"read_to_end" doc:"Ends at the entries that were last when the run began."`
	AllowLoss  bool          `job:"allow_loss" doc:"Goes on when entries were trimmed or deleted before they were processed."`
	reading
}

func addRedisSpout(c *component, s *redisSpoutSettings) {
	c.continues(s.ReadToEnd)
	options := c.redisOptions(&s.redisConnection)
	if c.promisesExact() {
		c.refuse("is for at-least-once jobs; an exactly-once job keeps its place in its state",
			map[string]any{"group": &s.Group, "consumer": &s.Consumer, "claim_after": &s.ClaimAfter})
	}
	if s.Consumer != "" {
		options = append(options, redis.Consumer(s.Consumer))
	}
	if s.ClaimAfter > 0 {
		options = append(options, redis.ClaimAfter(s.ClaimAfter))
	}
	if s.ReadToEnd {
		options = append(options, redis.ReadToEnd())
	}
	if s.AllowLoss {
		options = append(options, redis.AllowLoss())
	}
	group := cmp.Or(s.Group, c.settings.Name+"."+c.name)
	if c.raisedBy != nil {
		options = append(options, redis.StartAtGroup(group))
	}
	if !c.needFields(&s.reading, "fields of an entry") {
		return
	}
	names, raw := namesOf(s.Fields), untypedSchema(s.Fields, record.Field{Type: record.Text, Optional: true})
	decode := func(entry redis.Entry) (record.Record, error) {
		r := record.New(len(names), entryOrigin(entry.ID))
		for i, name := range names {
			if text, ok := entry.Fields[name]; ok {
				r.Values[i] = record.OfText(text)
			}
		}
		return r, nil
	}
	entries := spoutOutlet(c, feed[record.Record, redis.ID]{
		plain:   redis.Spout(string(s.URL), group, s.Streams, decode, options...),
		batches: redis.Source(string(s.URL), s.Streams, decode, options...),
		letter:  showRecord(raw),
	}, raw, nil)
	c.outlets[gale.DefaultStream] = c.parseOutlet("parse", entries, typed(s.Fields, textField), c.parseOptions(&s.notation), fromSlots)
}

// entryOrigin places an entry by the two numbers of its id.
func entryOrigin(id redis.ID) record.Origin {
	major, minor, _ := strings.Cut(id.Entry, "-")
	order, _ := strconv.ParseInt(major, 10, 64)
	piece, _ := strconv.ParseInt(minor, 10, 64)
	return record.Origin{Name: id.String(), Order: order, Piece: piece, Stored: storedAt(time.UnixMilli(order))}
}

type redisSinkSettings struct {
	redisConnection
	Key   settings.Expression `job:"key,required" doc:"An expression for the key, such as '\"hits:\" + path'."`
	Field settings.Expression `job:"field" doc:"An expression for a field of the hash at the key. Without it the key is a counter."`
	Add   settings.Expression `job:"add,oneof" doc:"An expression for the integer to add."`
	Set   settings.Expression `job:"set,oneof" doc:"An expression for the value that the hash's field gets."`
}

var errNullChange = errors.New("the key, the field or the value is null; give it a default with ??")

func addRedisSink(c *component, s *redisSinkSettings) {
	options := c.redisOptions(&s.redisConnection)
	sources := []*settings.Expression{&s.Key, &s.Add}
	if s.Set != "" {
		sources[1] = &s.Set
	}
	if s.Field != "" {
		sources = append(sources, &s.Field)
	} else if s.Set != "" {
		c.complain(&s.Set, `set needs "field", since it writes to a hash`)
	}
	if f, _ := c.in.Find(strings.TrimSpace(string(s.Add))); f.Role != record.Sum && c.in.Partial() {
		c.complain(sources[1], `an aggregate's results come in parts, so Redis can only add them up; give "add" the name of its count or of a sum`)
	}
	formulas := make([]formula.Formula, len(sources))
	for i, source := range sources {
		var ok bool
		if formulas[i], ok = c.compile(source, c.in); ok && source == &s.Add && formulas[i].Type != record.Int {
			c.complain(source, "add is %v, and Redis adds only integers exactly; use an int, such as cents", formulas[i].Type)
		}
	}
	evaluate := func(r record.Record) (key, value, field record.Value, err error) {
		var values [3]record.Value
		for i := 0; i < len(formulas) && err == nil; i++ {
			if values[i], err = formulas[i].Eval(r); err == nil && values[i].IsNull() {
				err = errNullChange
			}
		}
		return values[0], values[1], values[2], err
	}
	update := func(r record.Record, changes *redis.Changes) error {
		if !c.unplaced {
			changes.Place(placeOf(r))
		}
		switch key, value, field, err := evaluate(r); {
		case err != nil:
			return gale.Permanent(err)
		case s.Set != "":
			changes.SetField(key.Canonical(), field.Canonical(), value.String())
		case s.Field != "":
			changes.AddField(key.Canonical(), field.Canonical(), value.Number)
		default:
			changes.Add(key.Canonical(), value.Number)
		}
		return nil
	}
	var owner keyFunc
	if s.Set == "" {
		c.addsToTotals()
	} else {
		const remedy = `write to a sql table with "latest"`
		inKey := func(name string) bool { return c.mentions(&s.Key, name) || c.mentions(&s.Field, name) }
		c.needOneOrder(&s.Set, inKey, remedy)
		if above := c.scatterer(inKey); c.unplaced && len(c.sources) == 1 && above != nil {
			c.complain(&s.Set, "nothing says which record is the latest, since they can overtake each other in %q; give that one input and one task, group its input by fields of the key, or %s", above.name, remedy)
		}
		owner = func(r record.Record) gale.Key {
			key, _, field, _ := evaluate(r)
			return gale.StringKey(key.Canonical()).AndString(field.Canonical())
		}
	}
	if c.totals && s.Set == "" {
		c.complain(&s.Add, "its input is totals of one run alone, since other bolts take the aggregate too, and a second run would add them again; let only sql and redis bolts take it")
	}
	url := string(s.URL)
	addSink(c, c.input(owner), describeServer("Redis", s.URL), redis.Sink(url, update, options...), redis.Committer(url, update, options...))
}
