package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/gale/gale/bench/internal/work"
)

type order struct{ id, account, time int64 }

func (o order) String() string {
	return fmt.Sprintf(`{"order":%d,"account":"a%d","time":"%s","item":"sku-%d","note":"standard delivery, leave at the door"}`,
		o.id, o.account, timeText(o.time), o.id%9973)
}

type payment struct{ order, amount, time int64 }

func (p payment) String() string {
	return fmt.Sprintf(`{"order":%d,"amount":%d,"time":"%s","method":"card","reference":"ref-%d"}`, p.order, p.amount, timeText(p.time), p.order*7919)
}

// paymentInput has fifty orders a second. One in ten is never paid, and of the rest one in eleven too late.
func paymentInput(dir string, n int64) (map[string]string, map[string]work.Digest, error) {
	var orders []order
	var payments []payment
	var unpaid, balances work.Digest
	random, totals := rand.New(rand.NewPCG(1, 0)), map[int64]int64{}
	for id, left := int64(0), n; left > 0; id++ {
		o := order{id, random.Int64N(10_000), firstMoment + 20*id - random.Int64N(disorder)}
		p := payment{id, 1 + random.Int64N(20_000), o.time + random.Int64N(11*minute)}
		orders, left = append(orders, o), left-1
		pays := left > 0 && random.IntN(10) > 0
		if pays {
			payments, left = append(payments, p), left-1
		}
		if pays && p.time-o.time <= 10*minute {
			totals[o.account] += p.amount
		} else {
			unpaid.Add(id)
		}
	}
	for account, total := range totals {
		balances.Add(account, total)
	}
	slices.SortFunc(payments, func(a, b payment) int { return cmp.Compare(a.time, b.time) })

	files := map[string]string{"orders": filepath.Join(dir, "orders.jsonl"), "payments": filepath.Join(dir, "payments.jsonl")}
	return files, map[string]work.Digest{
		`SELECT CAST(substr(account, 2) AS INT), total FROM balances`: balances,
		`SELECT "order" FROM unpaid`:                                  unpaid,
	}, errors.Join(writeLines(files["orders"], orders), writeLines(files["payments"], payments))
}
