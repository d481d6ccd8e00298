package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func addPayments(t *gale.Topology) {
	source := txn.Opaque(newPaymentReader)
	payments := txn.AddSpout(t, "payments", txn.NewMemoryStore(), source, txn.BatchSize(1000), txn.BatchInterval(500*time.Millisecond))
	fees := gale.AddBasicBolt(t, "fees", payments.Shuffle(), gale.Func(deductFee), gale.Parallelism(2))
	txn.AddCommitter(t, "ledger", fees.Global(), txn.PerAttempt(func(a txn.Attempt) ledger { return ledger{a} }))
}

// paymentReader makes up amounts in cents. Its position is how many it has read.
type paymentReader struct {
	start     time.Time
	committed *atomic.Int64
}

const paymentsPerSecond = 250

func newPaymentReader(task gale.Task) (paymentReader, error) {
	r := paymentReader{time.Now(), new(atomic.Int64)}
	showLag(task, func() int64 { return arrived(r.start, paymentsPerSecond) - r.committed.Load() })
	return r, nil
}

func (r paymentReader) Committed(_ context.Context, _ string, position int64) error {
	r.committed.Store(position)
	return nil
}

func (paymentReader) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (r paymentReader) Read(_ context.Context, _ string, from int64, limit int) (txn.Part[int64, int64], error) {
	part := txn.Part[int64, int64]{End: min(arrived(r.start, paymentsPerSecond), from+int64(limit))}
	for n := from; n < part.End; n++ {
		part.Records = append(part.Records, 100+n%9000)
	}
	return part, nil
}

func deductFee(_ context.Context, cents int64, out *gale.Emitter[int64]) error {
	time.Sleep(3 * time.Millisecond)
	out.Emit(cents - cents/50)
	return nil
}

// ledger pretends to write each batch to a database that has the odd deadlock.
type ledger struct{ attempt txn.Attempt }

func (ledger) Execute(context.Context, int64, *gale.Emitter[gale.None]) error { return nil }

func (l ledger) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	time.Sleep(330 * time.Millisecond)
	if firstTry := l.attempt.ID%1_000_000 == 1; firstTry && l.attempt.TxID%15 == 0 {
		return errors.New("deadlock detected")
	}
	return nil
}
