package state

import (
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
)

const (
	hotKeys     = 10
	hotHalfLife = time.Minute
)

// usage is what an owner counts for the stats.
type usage struct {
	hits, misses int64
	hottest      []gale.HotKey // with their keys after keyKind, most first
	halved       event.Time
}

// add counts a batch. A key that is among the hottest adds to its count, and any other competes with this batch's alone.
func (u *usage) add(input *keyIndex, clock event.Time) {
	halvings := (clock - u.halved) / event.Time(hotHalfLife.Microseconds())
	if halvings > 0 {
		u.halved = clock
	}
	for i := range u.hottest {
		hot := &u.hottest[i]
		hot.Records >>= max(halvings, 0)
		if counted := input.get(hot.Key, shard.Hash(hot.Key)); counted != nil {
			hot.Records, counted.count = hot.Records+int64(counted.count), 0
		}
	}
	u.hottest = slices.DeleteFunc(u.hottest, func(hot gale.HotKey) bool { return hot.Records == 0 })
	sort := func() {
		slices.SortStableFunc(u.hottest, func(a, b gale.HotKey) int { return int(b.Records - a.Records) })
		u.hottest = u.hottest[:min(len(u.hottest), hotKeys)]
	}
	sort()
	for i := range input.keys {
		if k := &input.keys[i]; k.count > 0 && (len(u.hottest) < hotKeys || int64(k.count) > u.hottest[hotKeys-1].Records) {
			u.hottest = append(u.hottest, gale.HotKey{Key: strings.Clone(k.key), Records: int64(k.count)})
			sort()
		}
	}
}

func (u *usage) stats(set *shard.Set) gale.StateStats {
	u.hits, u.misses, set.Hits, set.Misses = u.hits+set.Hits, u.misses+set.Misses, 0, 0
	t := set.Totals()
	logs, filters := set.Memory()
	s := gale.StateStats{Keys: t.Keys, Bytes: t.Bytes, Windows: t.Windows, Timers: t.Timers, CacheBytes: int64(logs + filters), CacheHits: u.hits, CacheMisses: u.misses}
	for _, hot := range u.hottest {
		s.Hottest = append(s.Hottest, gale.HotKey{Key: hot.Key[1:], Records: hot.Records})
	}
	return s
}
