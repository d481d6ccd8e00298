package txnrun

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale/event"
)

// On a cluster each partition is a lane, with a time of its own. A lane tells the stages
// after it how far that has come: a batch ends with a mark in every partition of their
// crossings. A lane there stores the latest mark of each, and takes them for the
// partitions of its sources, so its watermark follows the same rules as in one process.

// markInterval is how often a lane tells of time that follows the clock, and how long it trusts that a partition is quiet.
const markInterval = time.Second

// Mark says that no later tuple of a lane is older than At.
type Mark struct {
	Version int        `json:"version"`
	From    string     `json:"from"` // the lane's spout and partition
	At      event.Time `json:"at"`
	// QuietAt is the position at which the partition is quiet, if it is.
	QuietAt json.RawMessage `json:"quiet_at,omitempty"`
	Live    bool            `json:"live,omitempty"` // as in sourceTime
	Ended   bool            `json:"ended,omitempty"`
}

func markName(spout, partition string) string { return spout + " " + partition }

// Encode returns the form in which a mark crosses.
func (m Mark) Encode() []byte { return encodeOwn(m) }

// DecodeMark undoes Encode.
func DecodeMark(encoded []byte) (Mark, error) { return decodeOwn[Mark]("watermark", encoded) }

// MarkOf returns the mark with which the batch of a bolt's call ends, or nil if there is no news.
func MarkOf(ctx context.Context) *Mark {
	if t := signalOf(ctx).attempt.content.Time; t != nil {
		return t.Mark
	}
	return nil
}

// share is the part of a timekeeper that only the lane of one partition has.
type share struct {
	Stage
	lane   Lane
	source *sourceTime
	first  LaneTime // until it has stored one
	number uint32   // of its track, likewise

	told     []byte // the last mark, or nil if none has been made since it loaded
	senders  []*sender
	followed time.Time // when the senders were last brought up to date, or zero if there are new marks
}

// sender is a source of an earlier stage, as its marks show it.
type sender struct {
	sourceTime
	host   string
	survey surveyed
}

// newShare takes the positions of all the spout's lanes.
func (l *lane) newShare(k *timekeeper, all map[string][]byte) *share {
	c := l.coordinator
	s := &share{Stage: c.stage, lane: l.id, source: k.sourceOf(l.id.Partition)}
	s.first, _ = TimeOf(all, "") // of a run in one process; checked already
	s.first.Provisional = 0
	if survey, ok := s.source.reader.instance().(surveyed); ok {
		s.inherit(survey.AllPartitions(), all)
	}
	for _, host := range s.From {
		guests, _ := c.meeting.of(host)
		for _, other := range append(guests, c.meeting.coordinator(host)) {
			m := *other.own
			switch {
			case len(other.stage.From) > 0 || m.timing != nil && m.timing.clocked:
				m.timing = new(Timing)
			case m.timing == nil:
				continue
			}
			if survey, ok := m.reader.instance().(surveyed); ok { // or its own stage ends the run
				s.senders = append(s.senders, &sender{sourceTime{member: &m, storedSource: storedSource{Lateness: m.timing.Lateness}}, host, survey})
			}
		}
	}
	return s
}

// inherit numbers the track as one process would. After a crossing it takes over from the
// lanes of a former topic, whose closed windows must stay closed.
func (s *share) inherit(partitions []string, all map[string][]byte) {
	taken := map[uint32]bool{}
	for name, stored := range all {
		if partition, id, ok := parseTrackName(name); ok && id == 0 {
			if guest, _ := splitName(partition); guest == s.source.guest {
				t, _ := decodeOwn[track](name, stored) // checked already
				taken[t.Number] = true
			}
		} else if partition, ok := strings.CutPrefix(name, laneTimePrefix); ok && s.Place != nil && !slices.Contains(partitions, partition) {
			former, _ := TimeOf(all, partition)
			s.first.Watermark, s.first.Closed = max(s.first.Watermark, former.Watermark), s.first.Closed || former.Closed
		}
	}
	for _, local := range slices.Sorted(slices.Values(partitions)) {
		for taken[s.number] {
			s.number++
		}
		name := joinName(s.source.guest, local)
		if name == s.lane.Partition {
			return
		}
		taken[s.number] = all[trackName(name, 0)] == nil
	}
}

// owns reports whether a position belongs to the lane.
func (l *lane) owns(name string) bool {
	partition := l.id.Partition
	return !l.assigned || name == partition || name == timeNameOf(partition) || name == trackName(partition, 0)
}

// hear takes the marks among the records that the last read has added to a part.
func (k *timekeeper) hear(p *part) {
	if k.share == nil || k.share.Marks == nil || !p.last.kept {
		return
	}
	for _, mark := range k.share.Marks(p.buffers[len(p.buffers)-1]) {
		if k.stored.Marks == nil {
			k.stored.Marks = map[string]Mark{}
		}
		k.stored.Marks[mark.From], k.share.followed = mark, time.Time{}
	}
}

// follow brings the senders up to date with their marks.
func (k *timekeeper) follow(ctx context.Context) {
	if k == nil || k.share == nil || time.Since(k.share.followed) < markInterval {
		return
	}
	for _, s := range k.share.senders {
		s.follow(ctx, k.stored.Marks)
	}
	k.share.followed = time.Now()
}

func (s *sender) follow(ctx context.Context, marks map[string]Mark) {
	s.known, s.live, s.newest, s.listed = true, false, event.BeginningOfTime, s.listed[:0]
	quiet, byName := map[string][]byte{}, map[string]*partitionTime{}
	for i, name := range s.survey.AllPartitions() {
		p := &partitionTime{strand: newStrand("", fmt.Sprintf("partition %q", name), uint32(i)), source: &s.sourceTime}
		if mark, ok := marks[markName(s.host, joinName(s.guest, name))]; ok {
			if mark.At > event.BeginningOfTime {
				p.Newest = mark.At.Add(s.Lateness)
			}
			if p.quiet, p.ended, s.live = mark.QuietAt != nil, mark.Ended, s.live || mark.Live; p.quiet {
				quiet[name], byName[name] = mark.QuietAt, p
			}
		}
		s.newest, s.listed = max(s.newest, p.Newest), append(s.listed, p)
	}
	// The mark of a quiet partition stands while its worker is dead, or slow. So the source
	// is asked, after the other partitions' marks have come, whether it is still true.
	if len(quiet) > 0 {
		unread, err := s.survey.Unread(ctx, quiet)
		if err != nil { // the source's own stage reports it
			unread = slices.Collect(maps.Keys(quiet))
		}
		for _, name := range unread {
			byName[name].quiet = false
		}
	}
	s.noteEnd(false)
}

// holders returns the sources whose least watermark is the lane's.
func (k *timekeeper) holders() (sources []*sourceTime) {
	switch {
	case k.share == nil:
		return k.sources
	case k.share.Place == nil:
		return []*sourceTime{k.share.source}
	}
	for _, s := range k.share.senders {
		sources = append(sources, &s.sourceTime)
	}
	return sources
}

// news returns the mark of the lane at a position, or nil if it has been told or nobody listens.
func (k *timekeeper) news(position []byte) *Mark {
	s := k.share
	if s == nil || !s.Tells || s.source.timing == nil && len(s.From) == 0 {
		return nil
	}
	mark := &Mark{Version: timeVersion, From: markName(s.lane.Spout, s.lane.Partition), At: k.before()}
	if own := s.source; s.Place == nil && !own.timing.clocked && !k.stored.Closed {
		p := own.partition(s.lane.Partition)
		if mark.Live, mark.Ended = own.live, p.ended; p.quiet {
			mark.QuietAt = position
		}
	}
	if bytes.Equal(mark.Encode(), s.told) {
		return nil
	}
	return mark
}

// tell gives a batch its mark.
func (k *timekeeper) tell(c *content, positions map[string][]byte) {
	if k.share == nil {
		return
	}
	position := positions[k.share.lane.Partition]
	if len(c.Parts) > 0 {
		position = c.Parts[0].To
	}
	if c.Time.Mark = k.news(position); c.Time.Mark != nil {
		k.share.told = c.Time.Mark.Encode()
	}
}

// owesMark reports whether later stages wait for a mark, which is worth a batch without input.
func (k *timekeeper) owesMark(positions map[string][]byte) bool {
	if k.share == nil || !k.share.Tells {
		return false
	}
	k.tick()
	h, _ := k.watermark()
	ticks := h.byClock && !k.stored.Closed && h.at > k.stored.Watermark && k.clock >= k.stored.Clock.Add(markInterval)
	return ticks || k.news(positions[k.share.lane.Partition]) != nil
}
