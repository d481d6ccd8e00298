// Package shard keeps keyed state in few and large rows.
//
// A bolt's keys fall into [Count] shards by their hash. A shard has its recent records
// in a log, which is in memory and in the store alike: a commit appends what has changed
// as one item, and the log is written afresh when most of it is outdated. When the logs
// outgrow the cache, the largest becomes a run: pages of records in the order of their
// hash, with a filter of its keys. A newer record hides an older one, and runs of like
// size are merged. A shard's head says what it has. All this changes in the batch's transaction.
package shard

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/varint"
	"github.com/gale/gale/txn"
)

const (
	countBits = 6
	// Count is the number of shards, and so the most tasks that can share a bolt's work.
	Count = 1 << countBits
)

// Of returns the index of the shard of a key.
func Of(key gale.Key) int { return int(key.Hash() >> (64 - countBits)) }

// Groups has, for each shard, what its keys are grouped by, so that they all have one owner.
// That is the first gale.IntKey from 0 whose hash is in the 64th after the middle of the shard's range.
var Groups = func() (groups [Count]gale.Key) {
	for n, left := int64(0), Count; left > 0; n++ {
		if key := gale.IntKey(n); key.Hash()>>(58-countBits)&63 == 32 && groups[Of(key)] == (gale.Key{}) {
			groups[Of(key)], left = key, left-1
		}
	}
	return groups
}()

// The first byte of a row's key. The shard's index follows, and for a filter or a page the run's id and the page's number.
const (
	headRow   = 'h'
	logItems  = 'l'
	filterRow = 'f'
	pageRow   = 'p'
)

const formatVersion = 1

// Totals counts what is stored.
type Totals struct{ Keys, Bytes, Windows, Timers int64 }

// Revision is what a shard's records were last written for.
type Revision struct{ Generation, TTL int64 }

// Shard is some of the keys of a bolt.
type Shard struct {
	// The head keeps these for the caller, who changes them only along with a Put.
	Totals Totals
	LastID int64

	revision Revision
	index    int
	runs     []*run // the oldest first
	lastRun  int64
	// The store has the log's first written bytes in the items from first to before next,
	// unless afresh is set: then they hold an older log.
	written, first, next int64
	afresh               bool

	table
	loaded, changed bool
}

// Hash is what decides who owns the shard.
func (s *Shard) Hash() uint32 { return uint32(Groups[s.index].Hash() >> 32) }

func (s *Shard) name(kind byte) string { return string([]byte{kind, byte(s.index)}) }

// numbers lists the head's first numbers, in the order in which they are stored.
func (s *Shard) numbers() []*int64 {
	t := &s.Totals
	return []*int64{&t.Keys, &t.Bytes, &t.Windows, &t.Timers, &s.revision.Generation, &s.revision.TTL, &s.LastID, &s.lastRun, &s.written, &s.first, &s.next}
}

// head is the version, the numbers, and the runs after their count. Its Due and Wake are those of the log.
func (s *Shard) head() txn.KeyRow {
	numbers := append(s.numbers(), new(int64(len(s.runs))))
	for _, r := range s.runs {
		numbers = append(numbers, r.numbers()...)
	}
	b := []byte{formatVersion}
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(*n))
	}
	s.tighten()
	return txn.KeyRow{Key: s.name(headRow), Hash: s.Hash(), Value: b, Due: s.due, Wake: s.wake}
}

func (s *Shard) readHead(row txn.KeyRow) error {
	r := varint.Reader{Rest: row.Value}
	version := r.Number()
	if version > formatVersion {
		return ErrNewer
	}
	read := func(numbers []*int64) {
		for _, n := range numbers {
			*n = int64(r.Number())
			r.Damaged = r.Damaged || *n < 0
		}
	}
	read(s.numbers())
	for range r.Count() {
		added := new(run)
		read(added.numbers())
		s.runs, r.Damaged = append(s.runs, added), r.Damaged || added.pages < 1 || added.pages > 1<<32
	}
	if s.due, s.wake = row.Due, row.Wake; r.Damaged || len(r.Rest) > 0 || version == 0 {
		return ErrDamaged
	}
	return nil
}

// load reads the log and the filters.
func (s *Shard) load(ctx context.Context, from txn.KeyReader, space txn.Space) (err error) {
	var items []txn.ItemRow
	if s.written > 0 {
		if items, err = from.Items(ctx, space, []string{s.name(logItems)}); err != nil {
			return err
		}
	}
	slices.SortFunc(items, func(a, b txn.ItemRow) int { return strings.Compare(a.Name, b.Name) })
	size := 0
	for _, item := range items {
		size += len(item.Value)
	}
	if int64(size) != s.written {
		return ErrDamaged
	}
	s.table = newTable(size+size/8, 0)
	for _, item := range items {
		s.log = append(s.log, item.Value...)
	}
	if err := s.indexLog(); err != nil {
		return err
	}
	s.loaded = true
	return s.loadFilters(ctx, from, space)
}

// Put replaces a key's record. The shard must have been loaded.
func (s *Shard) Put(r *Record, hash uint32) {
	if size := len(r.Key) + len(r.Value) + maxRecordHead; cap(s.log)-len(s.log) < size {
		if s.isWasteful(2, 0) {
			s.compact(2)
		}
		if cap(s.log)-len(s.log) < size {
			s.log = append(make([]byte, 0, len(s.log)+len(s.log)/2+max(size, 1<<10)), s.log...)
		}
	}
	s.put(r, hash)
	s.changed = true
}

// Replace is Put for a key that has been found or visited since the last Trim.
func (k *Lookup) Replace(value []byte, due, wake event.Time) {
	k.Shard.Put(&Record{k.Key, value, due, wake, k.alone}, k.Hash)
}

// Delete is Put of no value.
func (s *Shard) Delete(key string, hash uint32) {
	s.Put(&Record{Key: key, Due: event.Never, Wake: event.Never}, hash)
}

// compact drops the log's outdated records. It leaves room for spare times those that stay.
func (s *Shard) compact(spare int) {
	keys := s.used
	if len(s.runs) == 0 {
		keys = min(keys, s.keys*(1+spare))
	}
	s.table, s.afresh, s.changed = s.compacted(s.live*(1+spare), keys, s.needs), true, true
}

// needs is false of a deletion that hides nothing.
func (s *Shard) needs(r *Record) bool { return len(r.Value) > 0 || !r.alone && mayHave(s.runs, r.Key) }

// A log is written afresh once it is stored in this many items.
const maxLogItems = 128

// appendChanges adds what the store lacks.
func (s *Shard) appendChanges(c *txn.KeyChanges) {
	if s.isWasteful(2, 4<<10) {
		s.compact(1)
	}
	item := func(n int64) txn.ItemRow {
		return txn.ItemRow{Key: s.name(logItems), Name: string(binary.BigEndian.AppendUint64(nil, uint64(n)))}
	}
	if s.afresh || s.next-s.first >= maxLogItems {
		for ; s.first < s.next; s.first++ {
			c.Deleted = append(c.Deleted, item(s.first))
		}
		s.written, s.afresh = 0, false
	}
	if s.written < int64(len(s.log)) {
		added := item(s.next)
		added.Value = slices.Clip(s.log[s.written:])
		c.Items, s.next, s.written = append(c.Items, added), s.next+1, int64(len(s.log))
	}
	c.Rows, s.changed = append(c.Rows, s.head()), false
}
