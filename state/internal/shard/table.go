package shard

import (
	"math/bits"
	"unsafe"

	"github.com/gale/gale/event"
)

// table has records in memory, with no pointer for the collector to follow.
// They are only ever appended to the log, so what was read from it stays valid.
type table struct {
	log   []byte
	slots []slot // a power of two, probed in a line
	used  int    // slots

	keys, live int // the records that are neither outdated nor deletions, and their bytes
	needed     int // the bytes of the deletions that outlasted the last compaction

	// No record has an earlier Due or Wake. Unless loose is set, some record has these.
	due, wake event.Time
	loose     bool

	touched uint32 // keeps the compiler from dropping such loads
}

type slot struct {
	mark uint32 // the key's Hash, and aloneBit
	at   uint32 // in the log, plus 1; 0 in a free slot
	due  event.Time
}

const aloneBit = 1 << 31

func (s slot) hash() uint32 { return s.mark &^ aloneBit }

// read fills r with the slot's record, and returns its size.
func (s slot) read(log []byte, r *Record) int {
	size := r.read(log[s.at-1:])
	r.alone = s.mark&aloneBit != 0
	return size
}

// fewestSlots are those of a table that was made for no key.
const fewestSlots = 2

func newTable(bytes, keys int) table {
	return table{log: make([]byte, 0, bytes), slots: make([]slot, 1<<bits.Len(uint(keys+keys/2+1))), due: event.Never, wake: event.Never}
}

func (t *table) memory() int { return cap(t.log) + len(t.slots)*int(unsafe.Sizeof(slot{})) }

// find returns a key's slot, or the free one that it would take. For a key that it has, it fills r and returns its size.
func (t *table) find(key string, hash uint32, r *Record) (s *slot, size int) {
	mask := uint32(len(t.slots) - 1)
	for i := hash; ; i++ {
		if s = &t.slots[i&mask]; s.at == 0 {
			return s, 0
		} else if s.hash() == hash {
			if size = s.read(t.log, r); r.Key == key {
				return s, size
			}
		}
	}
}

// Loads that do not wait for each other are served together. So a loop that would wait
// for memory at each step comes after one that only touches what it will need.

// touchRecord returns some bytes of a slot's record, or of a free slot none.
func (t *table) touchRecord(s *slot) uint32 {
	if s.at == 0 {
		return 0
	}
	return uint32(t.log[s.at-1]) + uint32(t.log[min(int(s.at)+63, len(t.log)-1)])
}

func (t *table) touchRecords(slots []slot) {
	var touched uint32
	for i := range slots {
		touched += t.touchRecord(&slots[i])
	}
	t.touched = touched
}

func (t *table) home(hash uint32) *slot { return &t.slots[hash&uint32(len(t.slots)-1)] }

func (t *table) put(r *Record, hash uint32) {
	at := len(t.log)
	t.log = r.appendTo(t.log)
	t.index(r, hash, at, len(t.log)-at)
}

// index makes a record of the log the newest of its key.
func (t *table) index(r *Record, hash uint32, at, size int) {
	var old Record
	s, oldSize := t.find(r.Key, hash, &old)
	if oldSize == 0 {
		t.used++
	} else if len(old.Value) > 0 {
		t.keys, t.live = t.keys-1, t.live-oldSize
		t.loose = t.loose || old.Due == t.due && r.Due > old.Due || old.Wake == t.wake && r.Wake > old.Wake
	}
	if len(r.Value) > 0 {
		t.keys, t.live = t.keys+1, t.live+size
	}
	if r.alone {
		hash |= aloneBit
	}
	*s, t.due, t.wake = slot{hash, uint32(at + 1), r.Due}, min(t.due, r.Due), min(t.wake, r.Wake)
	if 4*t.used >= 3*len(t.slots) {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.at != 0 {
				t.place(s)
			}
		}
	}
}

// place adds the slot of a key that the table lacks.
func (t *table) place(s slot) {
	mask := uint32(len(t.slots) - 1)
	i := s.hash()
	for t.slots[i&mask].at != 0 {
		i++
	}
	t.slots[i&mask] = s
}

// indexLog indexes a log that was read from the store.
func (t *table) indexLog() error {
	var r Record
	for at := 0; at < len(t.log); {
		size := r.read(t.log[at:])
		if size == 0 {
			return ErrDamaged
		}
		t.index(&r, Hash(r.Key), at, size)
		at += size
	}
	return nil
}

// appendDue adds the slots of the records that have work to do.
func (t *table) appendDue(slots []slot, watermark, clock event.Time) []slot {
	var r Record
	byClock := t.wake <= clock
	for _, s := range t.slots {
		if s.at != 0 && (s.due <= watermark || byClock && r.read(t.log[s.at-1:]) > 0 && r.Wake <= clock) {
			slots = append(slots, s)
		}
	}
	return slots
}

// tighten makes due and wake exact.
func (t *table) tighten() {
	if !t.loose {
		return
	}
	var r Record
	byClock := t.wake != event.Never
	t.due, t.wake, t.loose = event.Never, event.Never, false
	for _, s := range t.slots {
		if s.at == 0 {
			continue
		}
		if t.due = min(t.due, s.due); byClock {
			r.read(t.log[s.at-1:])
			t.wake = min(t.wake, r.Wake)
		}
	}
}

// isWasteful reports whether the log is longer than some times what it must keep, and some bytes.
func (t *table) isWasteful(times, bytes int) bool { return len(t.log) > times*(t.live+t.needed)+bytes }

// compacted returns a table with room for some bytes and keys. It has each key's newest record, if that is wanted.
func (t *table) compacted(bytes, keys int, wanted func(*Record) bool) table {
	c := newTable(bytes, keys)
	var r Record
	for i, s := range t.slots {
		if i%256 == 0 {
			t.touchRecords(t.slots[i:min(i+256, len(t.slots))])
		}
		if s.at == 0 {
			continue
		}
		if size := s.read(t.log, &r); wanted(&r) {
			s.at, c.log = uint32(len(c.log)+1), append(c.log, t.log[s.at-1:][:size]...)
			if c.place(s); len(r.Value) > 0 {
				c.keys, c.live = c.keys+1, c.live+size
			}
			c.used, c.due, c.wake = c.used+1, min(c.due, r.Due), min(c.wake, r.Wake)
		}
	}
	c.needed = len(c.log) - c.live
	return c
}
