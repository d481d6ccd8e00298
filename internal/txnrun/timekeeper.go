package txnrun

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale/event"
)

// timekeeper keeps a lane's time while its batches are read. It belongs to whoever reads the next one.
//
// It has what the stored positions say, and what the reads of this run have shown.
// Both hold only if a batch starts where the last ended; otherwise it loads the positions again.
type timekeeper struct {
	sources []*sourceTime // as the coordinator's members
	final   bool
	share   *share // nil in a lane that has all partitions

	next    int64    // the txid that it is ready for, or 0
	stored  LaneTime // before that batch
	changed map[*strand]bool
	clock   event.Time
	// pinned says that a record was refused as too far ahead of the clock, which must stay for a replay to agree.
	pinned bool

	ended   bool       // all input is in batches
	flushed bool       // so is all that was due then
	woken   event.Time // what the last batch without input was made for
	late    int64      // in this batch
}

func newTimekeeper(members []*member, final bool) *timekeeper {
	k := &timekeeper{final: final}
	for _, m := range members {
		k.sources = append(k.sources, &sourceTime{member: m})
	}
	return k
}

// begin starts a batch.
func (k *timekeeper) begin(txid int64, positions map[string][]byte) (err error) {
	if k.next != txid {
		err = k.load(positions)
	}
	k.next, k.pinned, k.late = 0, false, 0
	k.tick()
	return err
}

func (k *timekeeper) load(positions map[string][]byte) (err error) {
	*k = timekeeper{sources: k.sources, final: k.final, share: k.share, changed: map[*strand]bool{}, woken: event.Never}
	if k.stored, err = TimeOf(positions, k.partition()); err != nil {
		return err
	}
	if s := k.share; s != nil {
		if s.told, s.followed = nil, (time.Time{}); k.stored.Version == 0 {
			k.stored = s.first
			k.stored.Sources = maps.Clone(s.first.Sources)
		}
	}
	k.clock = k.stored.Clock
	if k.stored.Sources == nil {
		k.stored.Sources = map[string]storedSource{}
	}
	// A batch that fails does not make its partitions wait for another minute.
	heard := map[string]time.Time{}
	for _, s := range k.sources {
		s.eachStrand(func(old *strand) { heard[old.key] = old.heard })
		*s = sourceTime{member: s.member, partitions: map[string]*partitionTime{}, newest: event.BeginningOfTime}
		if s.timing != nil {
			before, known := k.stored.Sources[s.guest]
			if s.storedSource = (storedSource{before.Number, s.timing.Lateness}); !known {
				s.Number = uint32(len(k.stored.Sources))
			}
			k.stored.Sources[s.guest] = s.storedSource
		}
	}
	numbers := map[*sourceTime]uint32{}
	for name, stored := range positions {
		partition, id, ok := parseTrackName(name)
		s := k.sourceOf(partition)
		if !ok || s == nil {
			continue
		}
		p := s.partition(partition)
		strand := p.strand
		if id > 0 {
			if strand, err = p.wake(partition, event.Division{ID: id}); err != nil {
				return err
			}
		}
		if strand.track, err = decodeOwn[track](name, stored); err != nil {
			return err
		}
		if s.newest = max(s.newest, strand.Newest); id == 0 {
			numbers[s] = max(numbers[s], strand.Number+1)
		}
	}
	for _, s := range k.sources {
		if s.numbers = numbers[s]; k.share != nil {
			s.numbers, s.alone = k.share.number, true
		}
		s.eachStrand(func(strand *strand) { strand.heard = cmp.Or(heard[strand.key], strand.heard) })
	}
	return nil
}

// partition is that of the lane.
func (k *timekeeper) partition() string {
	if k.share == nil {
		return ""
	}
	return k.share.lane.Partition
}

func (s *sourceTime) eachStrand(f func(*strand)) {
	for _, p := range s.partitions {
		f(p.strand)
		for _, d := range p.divisions {
			f(d)
		}
	}
}

func (k *timekeeper) sourceOf(partition string) *sourceTime {
	guest, _ := splitName(partition)
	if i := slices.IndexFunc(k.sources, func(s *sourceTime) bool { return s.guest == guest }); i >= 0 {
		return k.sources[i]
	}
	return nil
}

// tick brings the batch's clock up to date. That changes no verdict so far.
func (k *timekeeper) tick() {
	if !k.pinned {
		k.clock = max(k.clock, event.TimeOf(time.Now()))
	}
}

// stale reports whether the batch must close, since its clock cannot move.
func (k *timekeeper) stale() bool {
	return k != nil && k.pinned && event.TimeOf(time.Now()) > k.clock.Add(time.Second)
}

func (k *timekeeper) before() event.Time {
	if k.stored.Closed {
		return event.EndOfTime
	}
	return k.stored.Watermark
}

// list takes a source's partitions, or the error that came in their place.
func (k *timekeeper) list(source int, names []string, err error) {
	s := k.sources[source]
	if s.known = err == nil || isEOF(err); !s.known {
		for _, p := range s.listed {
			p.doubt()
		}
	} else {
		s.listed = s.listed[:0]
		for _, name := range names {
			isNew := s.partitions[name] == nil
			p := s.partition(name)
			if s.listed = append(s.listed, p); isNew && s.stamps(name) {
				k.changed[p.strand] = true // so that it keeps its number
			}
		}
	}
	s.noteEnd(isEOF(err))
}

// read takes the outcome of a read into a part.
func (k *timekeeper) read(source int, part *part, began time.Time, readErr error) (err error) {
	defer catch(&err)
	s := k.sources[source]
	p := s.partition(part.Partition)
	defer s.noteEnd(false)
	if readErr != nil && !isEOF(readErr) {
		p.doubt()
		return nil
	}
	k.tick()
	k.hear(part)
	if err := k.stamp(p, part); err != nil {
		return err
	}
	return p.observe(part, began, isEOF(readErr), k.clock.Add(maxAhead))
}

// stamp judges the records that the last read has added to a part.
func (k *timekeeper) stamp(p *partitionTime, part *part) error {
	s := p.source
	if !part.last.kept || !s.stamps(part.Partition) {
		return nil
	}
	var divisions []event.Division
	if part.last.divisions != nil {
		divisions = part.last.divisions.Read
	}
	var j judge
	var judged *strand
	settle := func() {
		if judged == nil {
			return
		}
		k.changed[judged], k.pinned, k.late = true, k.pinned || j.future > 0, k.late+int64(j.late)
		if s.newest = max(s.newest, j.Newest); j.timed {
			judged.heard = time.Now()
		}
	}
	defer settle()
	return s.timing.records.stamp(part, func(left int) (_ *judge, n int, err error) {
		settle()
		if judged, n = p.strand, left; part.last.divisions != nil {
			if judged = nil; len(divisions) == 0 || divisions[0].Records > left {
				return nil, 0, errDivisions
			}
			if judged, err = p.wake(part.Partition, divisions[0]); err != nil {
				return nil, 0, err
			}
			n, divisions = divisions[0].Records, divisions[1:]
		}
		j = judge{
			track: &judged.track, name: judged.name, partition: s.Number<<trackBits | judged.Number,
			lateness: s.Lateness, batch: event.Batch{Clock: k.clock, Before: k.before()},
		}
		return &j, n, nil
	})
}

// watermark is the least of the sources'. It may be behind the lane's, which never goes back.
//
// A source that has ended keeps its watermark too, since the next run may find more in it.
// It lets go if there is to be no next run, or this one is seen to have no end.
func (k *timekeeper) watermark() (h hold, quiet []string) {
	sources := k.holders()
	endless := slices.ContainsFunc(sources, func(s *sourceTime) bool { return s.live && s.ended.IsZero() })
	h, released := hold{at: event.Never}, hold{at: event.BeginningOfTime}
	for _, s := range sources {
		if s.timing == nil {
			continue
		}
		own, isQuiet := s.watermark(k.clock)
		if isQuiet {
			quiet = append(quiet, s.spout)
		}
		switch letsGo := !s.ended.IsZero() && !s.timing.clocked && !s.detoured && (k.final || endless && time.Since(s.ended) >= quietAfter); {
		case letsGo && own.at > released.at:
			released = own
		case !letsGo && own.at < h.at:
			h = own
		}
	}
	if h.at == event.Never {
		h = released
	}
	return h, quiet
}

// ending says what a batch does to time.
type ending int

const (
	goesOn ending = iota
	endsForNow
	endsForGood
)

// seal gives a batch its time, and adds what that changes to its entries.
func (k *timekeeper) seal(txid int64, c *content, positions map[string][]byte, end ending) {
	k.tick()
	c.Version = metadataVersion
	c.Time, c.late = &batchTime{Clock: k.clock, Before: k.before(), Watermark: event.EndOfTime, provisional: end == endsForNow}, k.late
	h, _ := k.watermark()
	switch after := &k.stored; {
	case end == endsForNow:
		after.Provisional = txid
	case end == endsForGood || after.Closed || h.at == event.EndOfTime:
		after.Closed, after.HeldBy, after.Provisional = true, "", 0
	default:
		after.Watermark, after.HeldBy = max(after.Watermark, h.at), h.String()
		if c.Time.Watermark = after.Watermark; !k.detoured() {
			after.Provisional = 0
		}
	}
	k.stored.Version, k.stored.Clock = timeVersion, k.clock
	c.set(timeNameOf(k.partition()), encodeOwn(k.stored), positions)
	k.tell(c, positions)
	for s := range k.changed {
		c.set(s.key, encodeOwn(s.track), positions)
	}
	clear(k.changed)
	k.next = txid + 1
}

func (k *timekeeper) detoured() bool {
	return slices.ContainsFunc(k.sources, func(s *sourceTime) bool { return s.detoured })
}

// restamp stamps the records of a batch that an earlier run stored, as that run did.
// One that was stored without time gets it now, and has to be stored again.
func (k *timekeeper) restamp(txid int64, c *content, positions map[string][]byte) (changed bool, err error) {
	defer catch(&err)
	after := maps.Clone(positions)
	c.applyTo(after)
	start := maps.Clone(positions)
	for name, e := range c.Entries { // a track that began in the batch keeps its number
		if _, _, isTrack := parseTrackName(name); isTrack && e.From == nil {
			t, _ := decodeOwn[track](name, e.To) // checked at the start
			start[name] = encodeOwn(newTrack(t.Number))
		}
	}
	k.next = 0
	if err := k.begin(txid, start); err != nil {
		return false, err
	}
	if c.Time != nil {
		then, _ := TimeOf(after, k.partition())
		k.clock, k.pinned = c.Time.Clock, true
		for _, s := range k.sources {
			if stored, ok := then.Sources[s.guest]; ok {
				s.storedSource = stored
			}
		}
	}
	for _, part := range c.Parts {
		if err := k.stamp(k.sourceOf(part.Partition).partition(part.Partition), part); err != nil {
			return false, err
		}
	}
	if c.late = k.late; c.Time != nil {
		return false, nil
	}
	k.seal(txid, c, positions, goesOn)
	k.next = 0
	return true, nil
}

// set makes the batch change one of the lane's own positions.
func (c *content) set(name string, to []byte, positions map[string][]byte) {
	if bytes.Equal(to, positions[name]) {
		return
	}
	if c.Entries == nil {
		c.Entries = map[string]entry{}
	}
	c.Version, c.Entries[name] = metadataVersion, entry{positions[name], to}
}
