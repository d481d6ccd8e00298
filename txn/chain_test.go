package txn_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestChainedBoltsCommitEachRecordOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 2000
		type mark struct {
			n         int
			goroutine string
		}
		goroutine := func() string {
			var header [32]byte
			return strings.Fields(string(header[:runtime.Stack(header[:], false)]))[1]
		}
		job, db := newJob(), newDatabase()
		in := txn.AddSpout(job, "in", db, newTopic(records, "p").partitioned(), txn.BatchSize(100), txn.MaxOpen(1))
		marks := gale.AddBasicBolt(job, "a", in.Shuffle(), gale.Func(func(_ context.Context, n int, out *gale.Emitter[mark]) error {
			if n%100 == 0 {
				out.Emit(mark{n, goroutine()})
			} else {
				out.Emit(mark{n: n})
			}
			return nil
		}))
		var chained, failed atomic.Bool
		numbers := gale.AddBasicBolt(job, "b", marks.Shuffle(), gale.Func(func(_ context.Context, m mark, out *gale.Emitter[int]) error {
			if m.goroutine != "" && m.goroutine == goroutine() {
				chained.Store(true)
			}
			switch {
			case m.n == 1850:
				time.Sleep(time.Second)
			case m.n == 1550 && !failed.Swap(true):
				return errBoom
			}
			out.Emit(m.n)
			return nil
		}))
		txn.AddCommitter(job, "out", numbers.Shuffle(), script{finish: insert}.prepare)
		mustRun(t, job)
		db.wantRows(t, upTo(records))
		want(t, "chained", chained.Load(), true)
		stats := job.Stats()
		want(t, "failures of a and b", fmt.Sprint(stats.Component("a").Failed, stats.Component("b").Failed), "0 1")
	})
}
