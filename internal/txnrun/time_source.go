package txnrun

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/event"
)

const (
	quietAfter = time.Minute
	// A stamp's Partition has the source's number above that of the track.
	trackBits = 24
)

// strand is a track with what this run has seen of it.
type strand struct {
	track
	key, name string     // among the positions, and in messages
	first     event.Time // the least of its first records, if the source has shown them before they are read
	heard     time.Time  // when it last had a record with a time, or could not be read
	unread    bool       // it is a division with input left
}

// partitionTime is a partition's own strand, and those of its divisions.
type partitionTime struct {
	*strand
	source    *sourceTime
	divisions map[uint32]*strand
	awake     map[uint32]*strand // those of them that are not quiet

	// What its last read has shown. Before the first, it holds the watermark back.
	divided, quiet, ended bool
}

// sourceTime is the time of one of a lane's sources.
type sourceTime struct {
	*member
	storedSource
	partitions map[string]*partitionTime // by their names in the lane
	numbers    uint32                    // that partitions have
	newest     event.Time                // in any of them

	alone  bool // the lane has one of its partitions, so only a later stage knows when all are quiet
	listed []*partitionTime
	known  bool      // listed is up to date
	live   bool      // it has been read to its end, and has not ended
	ended  time.Time // zero while it has not
}

// hold is a watermark, and what keeps it there.
type hold struct {
	at      event.Time
	by      *strand // nil if it is a source as a whole
	source  *sourceTime
	byClock bool
}

func (h hold) String() string {
	switch {
	case h.source == nil:
		return ""
	case h.by == nil || h.by.name == wholeInput:
		return h.source.spout
	}
	return h.source.spout + ": " + h.by.name
}

const wholeInput = "its input"

func (s *sourceTime) partition(name string) *partitionTime {
	p := s.partitions[name]
	if p == nil {
		label := wholeInput
		if local := s.local(name); local != "" {
			label = fmt.Sprintf("partition %q", local)
		}
		p = &partitionTime{strand: newStrand(trackName(name, 0), label, s.numbers), source: s, divisions: map[uint32]*strand{}, awake: map[uint32]*strand{}}
		s.partitions[name] = p
		s.numbers++
	}
	return p
}

func newStrand(key, name string, number uint32) *strand {
	return &strand{track: newTrack(number), key: key, name: name, first: event.BeginningOfTime, heard: time.Now()}
}

// wake returns a division's strand, which holds the watermark back from now on.
func (p *partitionTime) wake(partition string, d event.Division) (*strand, error) {
	if d.ID == 0 || d.ID >= 1<<trackBits || d.Records < 0 {
		return nil, fmt.Errorf("the source gave a division %d with %d records; number them from 1 to %d", d.ID, d.Records, 1<<trackBits-1)
	}
	s := p.divisions[d.ID]
	if s == nil {
		s = newStrand(trackName(partition, d.ID), fmt.Sprint("division ", d.ID), d.ID)
		p.divisions[d.ID] = s
	}
	s.name, p.awake[d.ID] = cmp.Or(d.Name, s.name), s
	return s, nil
}

var errDivisions = errors.New("the divisions that the source gave do not add up to its records")

// observe takes what a read that began at some time has shown, once its records are stamped.
func (p *partitionTime) observe(part *part, began time.Time, eof bool, horizon event.Time) error {
	read, rested := part.last, func(s *strand) bool { return began.Sub(s.heard) >= quietAfter }
	atEnd := !read.busy && !read.kept
	p.divided, p.ended = read.divisions != nil && !read.busy, eof
	if read.divisions == nil {
		p.quiet, p.source.live = eof || atEnd && rested(p.strand), p.source.live || atEnd && !eof
		return nil
	}
	ahead := 0
	for _, d := range read.divisions.Unread {
		s, err := p.wake(part.Partition, d)
		if err != nil {
			return err
		}
		for i := 0; i < d.Records && s.Count == 0 && p.source.timing != nil; i++ {
			if at := p.source.timing.records.time(read.ahead, ahead+i); at <= horizon && (s.first == event.BeginningOfTime || at < s.first) {
				s.first = at
			}
		}
		s.unread, ahead = true, ahead+d.Records
	}
	finite := read.divisions.Finite
	for id, s := range p.awake {
		if eof || !s.unread && !read.busy && (finite || rested(s)) {
			delete(p.awake, id)
		}
		s.unread = false
	}
	p.quiet = eof || len(p.awake) == 0 && !read.busy && (finite || rested(p.strand))
	p.ended, p.source.live = eof || p.quiet && finite, p.source.live || atEnd && !eof && !finite
	return nil
}

// doubt makes it hold the watermark back as if it had just had a record.
func (p *partitionTime) doubt() {
	p.divided, p.quiet, p.ended, p.heard = false, false, false, time.Now()
	for _, s := range p.awake {
		s.heard = p.heard
	}
}

// watermark is Never for a quiet partition.
func (p *partitionTime) watermark() hold {
	h := hold{at: event.Never, source: p.source}
	lower := func(s *strand) {
		newest := s.Newest
		if newest == event.BeginningOfTime {
			newest = s.first
		}
		if at := behind(newest, p.source.Lateness); at < h.at || at == h.at && s.Number < h.by.Number {
			h.at, h.by = at, s
		}
	}
	switch {
	case p.quiet:
	case p.divided && len(p.awake) > 0:
		for _, s := range p.awake {
			lower(s)
		}
	default:
		lower(p.strand)
	}
	return h
}

// watermark is the least of the partitions' that are not quiet. Once all are, it is the
// greatest: that is where it would have come to, in whatever order they fell quiet.
func (s *sourceTime) watermark(clock event.Time) (h hold, quiet bool) {
	h = hold{at: event.Never, source: s}
	switch {
	case s.detoured:
		return hold{at: event.BeginningOfTime, source: s}, false
	case s.timing.clocked:
		return hold{at: clock, source: s, byClock: true}, false
	case !s.known:
		return hold{at: event.BeginningOfTime, source: s}, false
	}
	for _, p := range s.listed {
		if own := p.watermark(); own.at < h.at {
			h = own
		}
	}
	if h.at != event.Never {
		return h, false
	}
	h.at, quiet = behind(s.newest, s.Lateness), s.ended.IsZero()
	if at := behind(clock, s.Lateness); quiet && s.timing.FollowClock && !s.alone && at > h.at {
		h.at, h.byClock = at, true
	}
	return h, quiet
}

// noteEnd is called when the list or a partition has changed.
func (s *sourceTime) noteEnd(listEnded bool) {
	ended := s.known && (listEnded || len(s.listed) > 0)
	for i := 0; ended && i < len(s.listed); i++ {
		ended = s.listed[i].ended
	}
	if !ended {
		s.ended = time.Time{}
	} else if s.ended.IsZero() {
		s.ended = time.Now()
	}
}
