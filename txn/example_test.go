package txn_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func splitWords(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

// partialCount is a BatchBolt: one instance counts one task's share of one attempt.
type partialCount struct{ words int }

func (p *partialCount) Execute(context.Context, string, *gale.Emitter[int]) error {
	p.words++
	return nil
}

func (p *partialCount) FinishBatch(_ context.Context, out *gale.Emitter[int]) error {
	out.Emit(p.words)
	return nil
}

// addToTotal is a committer that keeps the txid beside its result.
type addToTotal struct {
	attempt txn.Attempt
	total   *txn.Value[int]
	sum     int
}

func (a *addToTotal) Execute(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
	a.sum += n
	return nil
}

func (a *addToTotal) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	err := a.total.Update(a.attempt, func(total int) int { return total + a.sum })
	fmt.Printf("txid %d: %d words so far\n", a.attempt.TxID, a.total.Value)
	return err
}

func Example() {
	text := []string{"the wind blows", "where it wishes", "and you hear", "its sound"}
	var total txn.Value[int]

	t := gale.New("count")
	lines := txn.AddSpout(t, "lines", txn.NewMemoryStore(), txn.FromSlice(text), txn.BatchSize(3))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(splitWords))
	counts := txn.AddBatchBolt(t, "partial", words.Shuffle(),
		txn.PerAttempt(func(txn.Attempt) *partialCount { return &partialCount{} }), gale.Parallelism(4))
	txn.AddCommitter(t, "total", counts.Global(),
		txn.PerAttempt(func(a txn.Attempt) *addToTotal { return &addToTotal{attempt: a, total: &total} }))
	if err := t.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// txid 1: 9 words so far
	// txid 2: 11 words so far
}
