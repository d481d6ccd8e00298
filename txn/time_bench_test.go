package txn_test

import (
	"context"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

type discarding[T any] struct{}

func (discarding[T]) Execute(context.Context, T, *gale.Emitter[gale.None]) error  { return nil }
func (discarding[T]) FinishBatch(context.Context, *gale.Emitter[gale.None]) error { return nil }

func benchmarkLane[T any](b *testing.B, source txn.Source[T]) {
	job := newJob()
	in := txn.AddSpout(job, "in", txn.NewMemoryStore(), source)
	txn.AddCommitter(job, "out", in.Global(), txn.PerAttempt(func(txn.Attempt) discarding[T] { return discarding[T]{} }))
	b.ResetTimer()
	if err := job.Run(b.Context()); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkTime shows what time adds to each record, in four partitions.
func BenchmarkTime(b *testing.B) {
	source := func(b *testing.B) txn.Source[int] { return newTopic(b.N, "a", "b", "c", "d").partitioned() }
	b.Run("without", func(b *testing.B) { benchmarkLane(b, source(b)) })
	b.Run("with", func(b *testing.B) {
		benchmarkLane(b, txn.Timed(source(b), func(n int) time.Time { return time.UnixMicro(int64(n)) }, time.Second))
	})
}
