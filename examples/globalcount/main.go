// Globalcount counts the words of a file exactly once, with no database. Batch
// bolts count in parallel, and one committer adds their counts to a total. Every
// third batch fails just after the total has changed. Its replay does no harm,
// because the committer keeps the txid beside the total.
//
//	go run ./examples/globalcount FILE
//
// The store and the total are both in memory, so each run starts from nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// partialCount counts one task's share of one attempt.
type partialCount struct{ words int }

func (p *partialCount) Execute(_ context.Context, line string, _ *gale.Emitter[int]) error {
	p.words += len(strings.Fields(line))
	return nil
}

func (p *partialCount) FinishBatch(_ context.Context, out *gale.Emitter[int]) error {
	out.Emit(p.words)
	return nil
}

// total stands for a row in a database, whose two fields change in one write.
// txn.Value does the same, and also refuses the cases where a txid is not enough.
type total struct {
	words int
	txid  int64
}

// addToTotal is the committer.
type addToTotal struct {
	attempt txn.Attempt
	total   *total
	report  io.Writer
	words   int
}

func (*addToTotal) CommitPhase() {}

func (a *addToTotal) Execute(_ context.Context, words int, _ *gale.Emitter[gale.None]) error {
	a.words += words
	return nil
}

func (a *addToTotal) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	txid := a.attempt.TxID
	if a.total.txid == txid {
		fmt.Fprintf(a.report, "txid %d: already counted\n", txid)
		return nil
	}
	*a.total = total{a.total.words + a.words, txid}
	fmt.Fprintf(a.report, "txid %d: added %d\n", txid, a.words)
	if txid%3 == 0 {
		return errors.New("the reply was lost, on purpose")
	}
	return nil
}

func count(ctx context.Context, text string, report io.Writer) error {
	var sum total
	all := slices.Collect(strings.Lines(text))

	t := gale.New("globalcount")
	lines := txn.AddSpout(t, "lines", txn.NewMemoryStore(), txn.FromSlice(all), txn.BatchSize(len(all)/5+1))
	counts := txn.AddBatchBolt(t, "partial", lines.Shuffle(),
		txn.PerAttempt(func(txn.Attempt) *partialCount { return new(partialCount) }), gale.Parallelism(4))
	txn.AddBatchBolt(t, "total", counts.Global(),
		txn.PerAttempt(func(a txn.Attempt) *addToTotal { return &addToTotal{attempt: a, total: &sum, report: report} }))
	if err := t.Run(ctx); err != nil {
		return err
	}
	_, err := fmt.Fprintf(report, "%d words\n", sum.words)
	return err
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: globalcount FILE")
	}
	text, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := count(context.Background(), strings.TrimPrefix(string(text), "\ufeff"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
