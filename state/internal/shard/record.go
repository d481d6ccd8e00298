package shard

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"unsafe"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/varint"
)

// The errors of stored bytes that cannot be read.
var (
	ErrDamaged = gale.Permanent(errors.New("the stored state is damaged; restore the store from a backup"))
	ErrNewer   = gale.Permanent(errors.New("the stored state is in a newer format; upgrade gale"))
)

// Record is what a shard has under one key. Its bytes never change.
type Record struct {
	// Key begins with a byte that says of which kind it is.
	Key   string
	Value []byte // empty if the key is deleted
	// Due is the watermark, and Wake the clock, at which the key has work to do, or Never.
	Due, Wake event.Time
	// alone says that it hides no record in a run, so that its key's deletion need not be kept. It is not stored.
	alone bool
}

// A record is stored as the length of its key, the length of its value times four
// plus these flags, the key, Due and Wake in 8 bytes each if it has them, and the value.
const (
	hasDue = 1 << iota
	hasWake
)

const maxRecordHead = 2*binary.MaxVarintLen64 + 2*8

func (r *Record) appendTo(b []byte) []byte {
	flags := uint64(len(r.Value)) << 2
	if r.Due != event.Never {
		flags |= hasDue
	}
	if r.Wake != event.Never {
		flags |= hasWake
	}
	b = append(binary.AppendUvarint(binary.AppendUvarint(b, uint64(len(r.Key))), flags), r.Key...)
	if flags&hasDue != 0 {
		b = binary.LittleEndian.AppendUint64(b, uint64(r.Due))
	}
	if flags&hasWake != 0 {
		b = binary.LittleEndian.AppendUint64(b, uint64(r.Wake))
	}
	return append(b, r.Value...)
}

// read takes the first record of b, and returns its size, or 0 if it is damaged.
func (r *Record) read(b []byte) int {
	c := varint.Reader{Rest: b}
	keySize, flags := c.Number(), c.Number()
	r.Key, r.Due, r.Wake, r.alone = Text(c.Take(keySize)), event.Never, event.Never, false
	if flags&hasDue != 0 {
		r.Due = event.Time(c.Fixed())
	}
	if flags&hasWake != 0 {
		r.Wake = event.Time(c.Fixed())
	}
	if r.Value = c.Take(flags >> 2); c.Damaged || keySize == 0 {
		return 0
	}
	return len(b) - len(c.Rest)
}

// moment is how far time has come.
type moment struct{ watermark, clock event.Time }

func (r *Record) isDue(at moment) bool { return r.Due <= at.watermark || r.Wake <= at.clock }

func (r *Record) size() int { return len(r.Key) + len(r.Value) + recordOverhead }

// Text returns bytes that never change as a string.
func Text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

var seed = maphash.MakeSeed()

// Hash is for tables in memory. It differs between processes, so no input can be made to collide.
func Hash(key string) uint32 { return uint32(maphash.String(seed, key)) &^ aloneBit }

// placeOf orders the keys of a shard in its runs. It is the same in every release.
func placeOf(key string) uint64 { return gale.StringKey(key[1:]).Hash() << countBits }
