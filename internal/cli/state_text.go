package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/txn"
)

// storedState is what a store has about a job.
type storedState struct {
	job, store string
	lanes      []txn.LaneState
}

type spoutState struct {
	Spout     string                     `json:"spout"`
	Lanes     []laneState                `json:"lanes"`
	Positions map[string]json.RawMessage `json:"positions"` // by partition
}

type laneState struct {
	Partition string  `json:"partition"`
	TxID      int64   `json:"txid"`
	Open      []int64 `json:"open"`
}

// spouts groups the lanes, each of which repeats the positions of its spout.
func (s storedState) spouts() []spoutState {
	spouts := []spoutState{}
	for _, lane := range s.lanes {
		if len(spouts) == 0 || spouts[len(spouts)-1].Spout != lane.Lane.Spout {
			spouts = append(spouts, spoutState{Spout: lane.Lane.Spout, Positions: map[string]json.RawMessage{}})
		}
		spout := &spouts[len(spouts)-1]
		open := []int64{}
		for _, batch := range lane.Open {
			open = append(open, batch.TxID)
		}
		spout.Lanes = append(spout.Lanes, laneState{lane.Lane.Partition, lane.TxID, open})
		for partition, position := range lane.Positions {
			if partition == "gale/letters" { // no place in the input
				continue
			}
			if !json.Valid(position) {
				position, _ = json.Marshal(string(position))
			}
			spout.Positions[partition] = position
		}
	}
	return spouts
}

func (s storedState) printJSON() error {
	text, err := json.MarshalIndent(struct {
		Version int          `json:"version"`
		Job     string       `json:"job"`
		Store   string       `json:"store"`
		Spouts  []spoutState `json:"spouts"`
	}{1, s.job, s.store, s.spouts()}, "", "  ")
	if err != nil {
		return failure(err)
	}
	return output(string(text) + "\n")
}

func (s storedState) text() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&b, report.Printable(fmt.Sprintf(format, args...))) }
	if len(s.lanes) == 0 {
		line("%s has no state in %s: its next run starts from the beginning.", s.job, s.store)
		return b.String()
	}
	line("%s in %s", s.job, s.store)
	for _, spout := range s.spouts() {
		for _, lane := range spout.Lanes {
			name, open := spout.Spout, ""
			if lane.Partition != "" {
				name += ", lane " + lane.Partition
			}
			if len(lane.Open) > 0 {
				open = ", " + report.Count(int64(len(lane.Open)), "open batch")
			}
			line("  spout %s: txid %d%s", name, lane.TxID, open)
		}
		for _, partition := range slices.Sorted(maps.Keys(spout.Positions)) {
			for _, place := range describePosition(partition, spout.Positions[partition]) {
				line("    %s", place)
			}
		}
	}
	return b.String()
}

// describePosition puts the positions of gale's own sources into words, and shows any other as it is stored.
func describePosition(partition string, stored []byte) (places []string) {
	var position struct {
		Version int
		Files   []struct {
			Path string
			Copy bool
			Mark struct{ Offset, Lines int64 }
		}
		Known  int    // the number of files, which have a position each
		Offset *int64 // Kafka
		ID     string // Redis
	}
	known := json.Unmarshal(stored, &position) == nil && (position.Version == 1 || position.Version == 2)
	switch {
	case known && (len(position.Files) > 0 || position.Known > 0):
		for _, f := range position.Files {
			if f.Copy {
				places = append(places, f.Path+": passed over as a copy")
				continue
			}
			places = append(places, fmt.Sprintf("%s: after line %s, byte %s", f.Path, humanize.Comma(f.Mark.Lines), humanize.Comma(f.Mark.Offset)))
		}
		return places
	case known && position.Offset != nil:
		return []string{fmt.Sprintf("%s: offset %d", partition, *position.Offset)}
	case known && position.ID != "":
		return []string{fmt.Sprintf("%s: id %s", partition, position.ID)}
	}
	return []string{fmt.Sprintf("%s: %s", partition, stored)}
}
