package batch

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

var someRules = Rules{MaxOpen: 3, Attempts: 4, Backoff: time.Second, MaxBackoff: 10 * time.Second}

func started(t *testing.T, w *Pipeline[int], now time.Duration) *Batch[int] {
	t.Helper()
	b, _ := w.Start(now)
	if b == nil {
		t.Fatalf("nothing starts at %v", now)
	}
	return b
}

func TestWaitsBetweenAttempts(t *testing.T) {
	for blame, seconds := range map[Blame][]time.Duration{Own: {0, 1, 2, 4, 8, 10}, Excused: {0, 1, 2, 2, 2, 2}} {
		rules := someRules
		rules.Attempts = -1
		w, now := NewPipeline[int](0, rules), time.Duration(0)
		w.Plan(0)
		for i, wait := range seconds {
			w.Fail(started(t, w, now), blame, now)
			now += wait * time.Second
			if b, due := w.Start(now - 1); b != nil || due != now {
				t.Fatalf("blame %d, failure %d: due at %v, want %v", blame, i+1, due, now)
			}
		}
	}
}

func TestTriesRunOut(t *testing.T) {
	w := NewPipeline[int](0, someRules)
	w.Plan(0)
	w.Plan(0)
	first := started(t, w, 0)
	started(t, w, 0).Try = MaxTries
	if _, final := w.Fail(first, Excused, 0); !final {
		t.Error("a later batch would need a try past the limit")
	}
}

// TestPipelineKeepsItsRules drives a pipeline at random, with news of old attempts coming late.
func TestPipelineKeepsItsRules(t *testing.T) {
	type attempt struct{ txid, try int64 }
	rapid.Check(t, func(t *rapid.T) {
		rules := someRules
		rules.MaxOpen, rules.Opaque = rapid.IntRange(1, 4).Draw(t, "open"), rapid.Bool().Draw(t, "opaque")
		committed := rapid.Int64Range(0, 9).Draw(t, "committed")
		w, now, halted := NewPipeline[int64](committed, rules), time.Duration(0), false
		planned := committed // the last txid with content
		var running []attempt
		live, tries, own, processed := map[int64]bool{}, map[int64]int64{}, map[int64]int{}, map[int64]bool{}

		news := func(t *rapid.T) *Batch[int64] {
			if len(running) == 0 {
				return nil
			}
			i := rapid.IntRange(0, len(running)-1).Draw(t, "attempt")
			a := running[i]
			running = append(running[:i], running[i+1:]...)
			b := w.Live(a.txid, a.try)
			if (b != nil) != (live[a.txid] && tries[a.txid] == a.try) {
				t.Fatalf("Live(%v) = %v", a, b)
			}
			return b
		}
		t.Repeat(map[string]func(*rapid.T){
			"plan": func(t *rapid.T) {
				txid, room := w.ToPlan()
				if room != (!halted && planned-committed < int64(rules.MaxOpen)) || room && txid != planned+1 {
					t.Fatalf("ToPlan = %d, %v", txid, room)
				}
				if room {
					w.Plan(txid)
					planned++
				}
			},
			"start": func(t *rapid.T) {
				now += rules.MaxBackoff
				next := committed + 1
				for live[next] {
					next++
				}
				b, _ := w.Start(now)
				if (b != nil) != (next <= planned) || b != nil && (b.TxID != next || b.Content != next || b.Try != tries[next]+1) {
					t.Fatalf("started %+v, and txid %d is next", b, next)
				}
				if b != nil {
					live[next], tries[next], running = true, b.Try, append(running, attempt{next, b.Try})
				}
			},
			"commit": func(t *rapid.T) {
				b := w.Commit()
				if (b != nil) != processed[committed+1] || b != nil && !w.IsOldest(b) {
					t.Fatalf("committing %+v after %d", b, committed)
				}
				if b != nil {
					processed[b.TxID], running = false, append(running, attempt{b.TxID, b.Try})
				}
			},
			"succeed": func(t *rapid.T) {
				if b := news(t); b != nil {
					if processed[b.TxID] = b.Phase == Processing; !processed[b.TxID] {
						committed++
					}
					w.Advance(b)
				}
			},
			"fail": func(t *rapid.T) {
				b := news(t)
				if b == nil {
					return
				}
				blame := rapid.SampledFrom([]Blame{Own, Own, Own, Excused, Excused, Permanent}).Draw(t, "blame")
				if blame == Own {
					own[b.TxID]++
				}
				abandoned, final := w.Fail(b, blame, now)
				if int64(len(abandoned)) != planned-b.TxID+1 || final != (blame == Permanent || own[b.TxID] == rules.Attempts) {
					t.Fatalf("%d abandoned, final %v", len(abandoned), final)
				}
				for txid := b.TxID; txid <= planned; txid++ {
					live[txid], processed[txid] = false, false
				}
				if halted = halted || final; final || rules.Opaque {
					planned = b.TxID - 1
				}
			},
			"": func(t *rapid.T) {
				if w.committed != committed || int64(len(w.Planned())) != planned-committed {
					t.Fatalf("at %d with %d planned, want %d to %d", w.committed, len(w.Planned()), committed, planned)
				}
			},
		})
	})
}
