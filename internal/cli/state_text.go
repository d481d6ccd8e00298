package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

// storedState is what a store has about a job.
type storedState struct {
	job, store string
	lanes      []txn.LaneState
	bolts      []job.BoltState
	backlogs   []job.Backlog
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

// spouts groups the lanes, each of which repeats the positions of its spouts.
func (s storedState) spouts() []spoutState {
	spouts := []spoutState{}
	for _, lane := range s.lanes {
		open, sources := []int64{}, lane.Sources()
		for _, batch := range lane.Open {
			open = append(open, batch.TxID)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq([]string{lane.Lane.Spout}, maps.Keys(sources))))) {
			at := slices.IndexFunc(spouts, func(other spoutState) bool { return other.Spout == name })
			if at < 0 {
				at, spouts = len(spouts), append(spouts, spoutState{Spout: name, Positions: map[string]json.RawMessage{}})
			}
			spouts[at].Lanes = append(spouts[at].Lanes, laneState{lane.Lane.Partition, lane.TxID, open})
			for partition, position := range sources[name] {
				if !json.Valid(position) {
					position, _ = json.Marshal(string(position))
				}
				spouts[at].Positions[partition] = position
			}
			delete(spouts[at].Positions, "gale/letters") // no place in the input
		}
	}
	return spouts
}

func (s storedState) printJSON() error {
	return outputJSON(struct {
		Version  int             `json:"version"`
		Job      string          `json:"job"`
		Store    string          `json:"store"`
		Spouts   []spoutState    `json:"spouts"`
		Bolts    []job.BoltState `json:"bolts"`
		Outboxes []job.Backlog   `json:"outboxes,omitempty"`
	}{1, s.job, s.store, s.spouts(), append([]job.BoltState{}, s.bolts...), s.backlogs})
}

func (s storedState) text() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&b, report.Printable(fmt.Sprintf(format, args...))) }
	if len(s.lanes) == 0 {
		line("%s has no state in %s: its next run starts from the beginning.", s.job, s.store)
	} else {
		line("%s in %s", s.job, s.store)
	}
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
	for _, bolt := range s.bolts {
		for _, text := range describeBolt(bolt) {
			line("%s", text)
		}
	}
	for _, backlog := range s.backlogs {
		if backlog.Records == 0 {
			line("  outbox %s: empty", backlog.Bolt)
		} else {
			line("  outbox %s: %s to deliver, since %s", backlog.Bolt, report.Count(backlog.Records, "record"), backlog.Oldest.Format(time.RFC3339))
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
