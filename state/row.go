package state

import (
	"encoding/binary"
	"slices"

	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/varint"
	"github.com/gale/gale/state/internal/shard"
)

// A shard has two kinds of record. One is a key's row, under the key after keyKind. With each number
// a varint and each list or text after its length, that is:
//
//	the generation of the value's type, the open windows, the time of the newest event in 8 bytes,
//	the timers and the timers by the clock, counted from that time, the value as CBOR,
//	and to the end the collections: a name, and the chunks.
//
// A chunk there is its number of items, its first item's name, its id and its size. With
// the id 0 its bytes follow. Any other's are a record of their own, under the id after chunkKind.
// They are the first item's CBOR, and then each further item's name and CBOR.
const (
	keyKind   = 'k'
	chunkKind = 'c'
)

// header is what a row holds beside the value.
type header struct {
	generation, windows int64
	newest              event.Time
	timers, clockTimers []event.Time // each in order
}

type storedChunk struct {
	first       name
	count, size int
	id          int64
	inline      []byte
}

func chunkKey(id int64) string { return string(binary.AppendUvarint([]byte{chunkKind}, uint64(id))) }

// row is a key's row, taken apart.
type row struct {
	value       []byte
	collections []storedCollection
	chunks      []storedChunk
}

type storedCollection struct {
	name     string
	from, to int // in chunks
}

func (r *row) chunksOf(name string) []storedChunk {
	for _, c := range r.collections {
		if c.name == name {
			return r.chunks[c.from:c.to]
		}
	}
	return nil
}

func appendNumber[N int | int64 | uint32](b []byte, n N) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

func appendText(b []byte, text string) []byte { return append(appendNumber(b, len(text)), text...) }

// setLength puts the length of what follows in the byte that was left for it.
func setLength(b []byte, at int) []byte {
	size := len(b) - at - 1
	if size < 0x80 {
		b[at] = byte(size)
		return b
	}
	var room [binary.MaxVarintLen64]byte
	return slices.Replace(b, at, at+1, appendNumber(room[:0], size)...)
}

func (h *header) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(appendNumber(appendNumber(b, h.generation), h.windows), uint64(h.newest))
	return h.appendTimers(h.appendTimers(b, h.timers), h.clockTimers)
}

func (h *header) appendTimers(b []byte, timers []event.Time) []byte {
	b = appendNumber(b, len(timers))
	for _, at := range timers {
		b = binary.AppendVarint(b, int64(at-h.newest))
	}
	return b
}

func (h *header) readTimers(from *varint.Reader, timers []event.Time) []event.Time {
	for range from.Count() {
		timers = append(timers, h.newest+event.Time(from.Signed()))
	}
	return timers
}

// read fills r and h. An empty row is that of a key with no state.
func (r *row) read(stored []byte, h *header) error {
	r.value, r.collections, r.chunks = nil, r.collections[:0], r.chunks[:0]
	if len(stored) == 0 {
		h.windows, h.newest, h.timers, h.clockTimers = 0, event.BeginningOfTime, h.timers[:0], h.clockTimers[:0]
		return nil
	}
	from := varint.Reader{Rest: stored}
	h.generation, h.windows, h.newest = int64(from.Number()), int64(from.Number()), event.Time(from.Fixed())
	h.timers, h.clockTimers = h.readTimers(&from, h.timers[:0]), h.readTimers(&from, h.clockTimers[:0])
	for r.value = from.Bytes(); len(from.Rest) > 0; {
		collection := storedCollection{name: shard.Text(from.Bytes()), from: len(r.chunks)}
		for range from.Count() {
			r.chunks = append(r.chunks, storedChunk{})
			r.chunks[len(r.chunks)-1].read(&from, h.newest)
		}
		collection.to = len(r.chunks)
		r.collections = append(r.collections, collection)
	}
	if from.Damaged {
		return shard.ErrDamaged
	}
	return nil
}

func (c *storedChunk) appendTo(b []byte, newest event.Time) []byte {
	b = c.first.appendTo(appendNumber(b, c.count), &name{time: newest})
	return append(appendNumber(appendNumber(b, c.id), c.size), c.inline...)
}

func (c *storedChunk) read(from *varint.Reader, newest event.Time) {
	count := from.Number()
	c.first.time = newest
	c.first.advance(from)
	c.id = int64(from.Number())
	size := from.Number()
	if c.count, c.size = int(count), int(size); c.id == 0 {
		c.inline = from.Take(size)
	}
	if count == 0 || count > maxChunkItems {
		from.Fail()
	}
}

// A name is a byte of these flags, and the parts that they announce. Its time and offset are counted from those of the name before.
const (
	hasTime = 1 << iota
	hasOffset
	hasPlace
	hasText
)

func (n *name) appendTo(b []byte, before *name) []byte {
	flags := len(b)
	if b = append(b, 0); n.time != before.time {
		b = binary.AppendVarint(b, int64(n.time-before.time))
		b[flags] |= hasTime
	}
	if n.offset != before.offset {
		b = binary.AppendVarint(b, n.offset-before.offset)
		b[flags] |= hasOffset
	}
	if n.partition|n.piece|n.tie != 0 {
		b = appendNumber(appendNumber(appendNumber(b, n.partition), n.piece), n.tie)
		b[flags] |= hasPlace
	}
	if n.text != "" {
		b = appendText(b, n.text)
		b[flags] |= hasText
	}
	return b
}

// advance replaces a name with the one that is stored after it.
func (n *name) advance(from *varint.Reader) {
	flags := from.Number()
	if flags&hasTime != 0 {
		n.time += event.Time(from.Signed())
	}
	if flags&hasOffset != 0 {
		n.offset += from.Signed()
	}
	if n.partition, n.piece, n.tie, n.text = 0, 0, 0, ""; flags&hasPlace != 0 {
		n.partition, n.piece, n.tie = uint32(from.Number()), uint32(from.Number()), uint32(from.Number())
	}
	if flags&hasText != 0 {
		n.text = shard.Text(from.Bytes())
	}
}

// eachItem calls f on the items in a chunk's bytes.
func (c *storedChunk) eachItem(stored []byte, f func(name, []byte) error) error {
	from, n := varint.Reader{Rest: stored}, c.first
	for i := range c.count {
		if i > 0 {
			n.advance(&from)
		}
		if encoded := from.Bytes(); from.Damaged {
			return shard.ErrDamaged
		} else if err := f(n, encoded); err != nil {
			return err
		}
	}
	if len(from.Rest) > 0 {
		return shard.ErrDamaged
	}
	return nil
}
