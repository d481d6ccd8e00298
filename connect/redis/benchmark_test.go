package redis

import (
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// BenchmarkRead compares the spout with a bare loop that reads and acks the same entries.
func BenchmarkRead(b *testing.B) {
	const entries = 100_000
	s := sharedServer(b)
	stream := s.fill(s.key("s"), 0, entries)
	measure := func(name string, read func(b *testing.B) int64) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s.do("XGROUP", "DESTROY", stream, "g")
				s.do("XGROUP", "CREATE", stream, "g", "0")
				if got := read(b); got != entries || s.pending(stream) != 0 {
					b.Fatalf("read %d entries and left %d pending", got, s.pending(stream))
				}
			}
			b.ReportMetric(float64(b.N)*entries/b.Elapsed().Seconds(), "entries/s")
		})
	}
	measure("Bare", func(b *testing.B) (read int64) {
		for read < entries {
			reply, err := s.admin.XReadGroup(b.Context(), &goredis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{stream, ">"}, Count: maxReadEntries}).Result()
			if err != nil {
				b.Fatal(err)
			}
			var ids []string
			for _, message := range reply[0].Messages {
				ids = append(ids, message.ID)
			}
			read += s.admin.XAck(b.Context(), stream, "g", ids...).Val()
		}
		return read
	})
	measure("Spout", func(b *testing.B) int64 {
		topology := gale.New("bench")
		values := gale.AddSpout(topology, "in", Spout(s.URL(), "g", []string{stream}, number, ReadToEnd()))
		gale.AddBasicBolt(topology, "out", values.Shuffle(), gale.Func(discard))
		if err := run(b, topology); err != nil {
			b.Fatal(err)
		}
		return topology.Stats().Component("in").Acked
	})
}

// BenchmarkCommit commits batches in which each record has a field of its own.
func BenchmarkCommit(b *testing.B) {
	const fields = 100_000
	for b.Loop() {
		s := sharedServer(b)
		if err := run(b, s.counting(s.URL(), txn.NewMemoryStore(), txn.FromSlice(numbers(0, fields)), 2, txn.BatchSize(10_000))); err != nil {
			b.Fatal(err)
		}
		s.want(int64(fields), "HLEN", s.key("times"))
	}
	b.ReportMetric(float64(b.N)*fields/b.Elapsed().Seconds(), "fields/s")
}
