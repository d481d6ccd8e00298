package gale_test

import (
	"fmt"
	"hash/fnv"
	"math"
	"testing"

	"github.com/gale/gale"
)

// These values are promised for every release.
func TestKeyHashIsAsDocumented(t *testing.T) {
	for _, c := range []struct {
		key      gale.Key
		encoding string
		hash     uint64
	}{
		{gale.Key{}, "", 0x8570E254D5CB36D5},
		{gale.StringKey(""), "\xFF", 0x28FBDD7F396B07CA},
		{gale.StringKey("gale"), "gale\xFF", 0xD6D76ACB688891FA},
		{gale.BytesKey([]byte("gale")), "gale\xFF", 0xD6D76ACB688891FA},
		{gale.StringKey("é"), "\xC3\xA9\xFF", 0x599B5728A8B42FFE},
		{gale.IntKey(1), "\x00\x00\x00\x00\x00\x00\x00\x01\xFE", 0xC545909A0A0F8816},
		{gale.IntKey(-2), "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFE\xFE", 0xFFF0E9204A750EEA},
		{gale.StringKey("ga").AndString("le"), "ga\xFFle\xFF", 0xAC96F1DAB2599563},
		{gale.StringKey("u").AndInt(258).AndBytes(nil), "u\xFF\x00\x00\x00\x00\x00\x00\x01\x02\xFE\xFF", 0xA4894AA9CD82214A},
	} {
		h := fnv.New64a()
		_, _ = h.Write([]byte(c.encoding))
		x := h.Sum64()
		wantEqual(t, fmt.Sprintf("hash of %q", c.encoding), c.key.Hash(), c.hash)
		wantEqual(t, fmt.Sprintf("formula on %q", c.encoding), (x^x>>32)*0x9E3779B97F4A7C15, c.hash)
		for _, n := range []int{1, 2, 7, 1024} {
			wantEqual(t, "owner", c.key.Owner(n), int((c.hash>>32)*uint64(n)>>32))
		}
	}
}

func TestKeysSpreadEvenly(t *testing.T) {
	const keys = 26 * 26 * 26
	for name, key := range map[string]func(int) gale.Key{
		"sequential integers": intKey,
		"multiples of 1024":   func(i int) gale.Key { return intKey(i << 10) },
		"decimal numbers":     func(i int) gale.Key { return gale.StringKey(fmt.Sprint(i)) },
		"three letters": func(i int) gale.Key {
			return gale.BytesKey([]byte{'a' + byte(i%26), 'a' + byte(i/26%26), 'a' + byte(i/676)})
		},
		"two fields": func(i int) gale.Key { return intKey(i % 100).AndInt(int64(i / 100)) },
	} {
		for _, n := range []int{2, 3, 4, 8, 10, 64} {
			shares := make([]float64, n)
			for i := range keys {
				shares[key(i).Owner(n)]++
			}
			mean := float64(keys) / float64(n)
			slack := 4.5 * math.Sqrt(mean) // standard deviations of a random spread
			for _, share := range shares {
				wantBetween(t, fmt.Sprintf("%s over %d tasks", name, n), share, mean-slack, mean+slack)
			}
		}
	}
}
