package kafka_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

// BenchmarkExactlyOnce writes records of 100 bytes in the batch's Kafka transaction, and through an outbox in SQLite.
func BenchmarkExactlyOnce(b *testing.B) {
	const records, partitions = 1_000_000, 2
	c, numbers := kafkatest.Real(b), span(0, records)
	encode := func(n int) (kafka.Record, error) {
		value := fmt.Appendf(make([]byte, 0, 112), `{"visitor":"v%07d","first":"2026-01-01T00:00:00Z","last":"2026-01-01T00:30:00Z","clicks":%d}`, n, n%97)
		return kafka.Record{Key: value[12:20], Value: value}, nil
	}
	for _, way := range []string{"committer", "outbox"} {
		b.Run(way, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				topic, inKafka := c.Topic(partitions), kafka.NewStore(at(c), kafkatest.Name("state"))
				db, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "state.db"))
				if err != nil {
					b.Fatal(err)
				}
				store, sink := txn.Store(db), kafka.Outbox(at(c), topic, encode)
				if way == "committer" {
					store, sink = inKafka, kafka.Committer(inKafka, topic, encode)
				}
				top := gale.New("t")
				txn.AddCommitter(top, "send", txn.AddSpout(top, "numbers", store, txn.FromSlice(numbers)).Global(), sink)
				b.StartTimer()
				err = top.Run(b.Context())
				b.StopTimer()
				db.Close()
				inKafka.Close()
				if got := len(c.Records(topic)); err != nil || got != records {
					b.Fatalf("got %d records, and %v", got, err)
				}
				b.StartTimer()
			}
			b.ReportMetric(records*float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
