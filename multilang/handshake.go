package multilang

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/multilang/internal/wire"
)

// stormGroupings has Storm's name for each grouping. It has none of their own for the rest.
var stormGroupings = map[gale.Grouping]string{
	gale.GroupingShuffle: "SHUFFLE",
	gale.GroupingByKey:   "FIELDS",
	gale.GroupingGlobal:  "FIELDS",
	gale.GroupingAll:     "ALL",
	gale.GroupingDirect:  "DIRECT",
}

const stormCustomGrouping = "CUSTOM_SERIALIZED"

// newHandshake describes a task as Storm would, but for the pid folder and the fields of its inputs.
func newHandshake(task gale.Task, s *settings, streams map[string]*outputStream) wire.Handshake {
	conf := map[string]any{wire.ConfName: task.Topology, wire.ConfTimeoutsOn: task.MessageTimeout > 0}
	conf[wire.ConfMessageTimeout] = seconds(cmp.Or(task.MessageTimeout, defaultTimeout))
	maps.Copy(conf, s.config)

	context := wire.Context{
		Task: task.ID, Component: task.Component, Components: map[int]string{},
		Streams: slices.Sorted(maps.Keys(streams)), OutputFields: map[string][]string{},
		Targets: map[string]map[string]wire.Grouping{}, Sources: map[string]map[string]wire.Grouping{},
		SourceFields: map[string]map[string][]string{},
	}
	for name, stream := range streams {
		if fields := stream.codec.Names(); fields != nil {
			context.OutputFields[name] = fields
		}
	}
	plan := task.Plan()
	for _, component := range plan.Components {
		for _, id := range component.Tasks {
			context.Components[id] = component.Name
		}
	}
	for _, edge := range plan.Edges {
		if edge.Grouping == gale.GroupingControl {
			continue
		}
		grouping := wire.Grouping{Type: cmp.Or(stormGroupings[edge.Grouping], stormCustomGrouping)}
		switch task.Component {
		case edge.From:
			setNested(context.Targets, edge.Stream, edge.To, grouping)
		case edge.To:
			setNested(context.Sources, edge.From, edge.Stream, grouping)
		}
	}
	return wire.Handshake{Conf: conf, Context: context}
}

func setNested[V any](m map[string]map[string]V, outer, inner string, value V) {
	if m[outer] == nil {
		m[outer] = map[string]V{}
	}
	m[outer][inner] = value
}

// seconds is an integer where it can be, as all of Storm's periods are.
func seconds(d time.Duration) json.Number {
	return json.Number(strconv.FormatFloat(d.Seconds(), 'f', -1, 64))
}
