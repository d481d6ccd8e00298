package job

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
)

// pieceBits is the room for the pieces of one split in a place.
const pieceBits = 20

// placeOf returns a record's place in the order of its source, or of its Kafka partition.
func placeOf(r record.Record) (major, minor int64) {
	if r.Origin.Kafka {
		return r.Origin.Position, r.Origin.Piece
	}
	return r.Origin.Order, r.Origin.Piece
}

// spouts lists those that feed the component.
func (c *component) spouts() []*component {
	if c.spout != nil {
		return []*component{c}
	}
	return c.sources
}

// inheritOrder works out where the records of a bolt's input come from, and whether they still know their places.
func (c *component) inheritOrder() {
	for _, in := range c.inputs {
		for _, spout := range in.source.spouts() {
			if !slices.Contains(c.sources, spout) {
				c.sources = append(c.sources, spout)
			}
		}
		c.unplaced = c.unplaced || in.source.unplaced || !keepsPlaces(in.source) && in.source.keyed == nil
	}
}

func keepsPlaces(c *component) bool {
	return c.kind != nil && slices.Contains([]string{"file", "kafka", "redis", "parse", "split", "explode", "lookup", "filter", "map"}, c.kind.name)
}

// keepsLatest reports whether any bolt needs the places of the pieces of a record.
func (b *builder) keepsLatest() bool {
	return slices.ContainsFunc(b.all, func(c *component) bool {
		sql, _ := c.own.(*sqlSettings)
		redis, _ := c.own.(*redisSinkSettings)
		return sql != nil && len(sql.Key) > 0 || redis != nil && redis.Set != ""
	})
}

// scatterer returns a component above c that lets the records of one key overtake each other, if there is one.
// It matters where records have lost their places, since the last to arrive is then taken for the latest.
func (c *component) scatterer(inKey func(name string) bool) *component {
	for len(c.inputs) == 1 {
		c = c.inputs[0].source
		switch {
		case c.spout != nil && c.spout.Parallelism > 1, len(c.inputs) > 1:
			return c
		case c.spout != nil, c.keyed != nil, c.kind != nil && c.kind.name == "aggregate":
			return nil
		case c.bolt.Parallelism > 1 && len(c.inputs) == 1:
			in := c.inputs[0]
			byKey := len(in.By) > 0 && in.Grouping != string(gale.GroupingPartialKey) &&
				!slices.ContainsFunc(in.By, func(name string) bool { return !inKey(name) })
			if !byKey && in.Grouping != string(gale.GroupingGlobal) {
				return c
			}
		}
	}
	if len(c.inputs) > 1 {
		return c
	}
	return nil
}

// needOneOrder refuses a sink that keeps the latest value for a key, if the records of one
// key can come from inputs with no order between them. inKey reports whether a field is part of that key.
func (c *component) needOneOrder(at any, inKey func(name string) bool, remedy string) {
	const reason = "nothing says which record is the latest, since"
	if len(c.inputs) == 1 {
		switch c.inputs[0].source.own.(type) {
		case *windowSettings, *dedupeSettings: // their results come in the order of time
			return
		}
	}
	if len(c.sources) != 1 {
		if len(c.sources) > 1 {
			c.complain(at, "%s the spouts %q and %q have no order between them; %s", reason, c.sources[0].name, c.sources[1].name, remedy)
		}
		return
	}
	spout := c.sources[0]
	switch s := spout.own.(type) {
	case *kafkaSpoutSettings:
		topics := commaList(s.Topics)
		// Kafka keeps the records of one key in one partition.
		keyed := slices.ContainsFunc([]string{"key", "partition"}, func(name string) bool { return slices.Contains(s.Fields, name) && inKey(name) })
		if len(topics) > 1 && (!slices.Contains(s.Fields, "topic") || !inKey("topic")) {
			c.complain(at, "%s the topics of %q have no order between them; %s", reason, spout.name, remedy)
		} else if !keyed {
			connection := c.kafkaConnection(0, s.Connection)
			c.job.resources = append(c.job.resources, func(ctx context.Context) (io.Closer, error) {
				partitions, err := connection.Partitions(ctx, topics...)
				if err == nil && partitions > len(topics) {
					err = fmt.Errorf("job: bolt %q: %s the partitions of %q have no order between them; %s, or put the Kafka record's own key in the bolt's key", c.name, reason, topics, remedy)
				}
				return nil, err
			})
		}
	case *redisSpoutSettings:
		if len(s.Streams) > 1 || c.settings.Cluster != nil {
			c.complain(at, "%s the streams or the workers of %q have no order between them; %s", reason, spout.name, remedy)
		}
	default:
		if c.settings.Cluster != nil {
			c.complain(at, "%s the workers' copies of %q have no order between them; %s", reason, spout.name, remedy)
		}
	}
}
