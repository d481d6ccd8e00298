//go:build soak && unix

package workers

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Times are whole seconds since 1970, so many meet the bounds of windows, gaps and joins.
const (
	minute   = 60
	lateness = minute
	gap      = 30 * minute
	within   = 10 * minute
)

// topic knows which of its records count.
type topic struct {
	name    string
	newest  []int64 // in each partition that gets records
	letters int     // late or unreadable
}

type click struct {
	at            int64
	visitor, page string
}

type order struct {
	at      int64
	account string
}

type payment struct{ at, order, amount int64 }

// input makes records a minute at a time, and keeps those that count.
type input struct {
	random                   *rand.Rand
	now                      int64
	clicks, orders, payments topic
	records                  []*kgo.Record

	clicked   []click
	ordered   map[int64]order
	paid      []payment
	lastOrder int64
}

// add reports whether the record counts.
func (in *input) add(t *topic, partition int, at int64, fields string) bool {
	value := fmt.Appendf(nil, `{%s,"time":%q}`, fields, time.Unix(at, 0).UTC().Format(time.RFC3339))
	counts := at >= t.newest[partition]-lateness
	if at < in.now && in.random.IntN(100) == 0 {
		value, counts = value[1:], false
	} else {
		t.newest[partition] = max(t.newest[partition], at)
	}
	if in.records = append(in.records, &kgo.Record{Topic: t.name, Partition: int32(partition), Value: value}); !counts {
		t.letters++
	}
	return counts
}

// nextMinute ends with the same time in every partition, so the watermark is the same whether or not some fall quiet.
func (in *input) nextMinute(perPartition int) []*kgo.Record {
	in.now, in.records = in.now+minute, nil
	fill := func(t *topic, add func(partition int, at int64)) {
		for partition := range t.newest {
			for range in.random.IntN(2 * perPartition) {
				add(partition, in.now-in.random.Int64N(70))
			}
			add(partition, in.now)
		}
	}
	fill(&in.clicks, func(partition int, at int64) {
		visitors := 20 * perPartition * len(in.clicks.newest)
		c := click{at, fmt.Sprint("v", in.random.IntN(visitors)), fmt.Sprint("/", in.random.IntN(40))}
		if in.add(&in.clicks, partition, at, fmt.Sprintf(`"visitor":%q,"page":%q`, c.visitor, c.page)) {
			in.clicked = append(in.clicked, c)
		}
	})
	fill(&in.orders, func(partition int, at int64) {
		o := order{at, fmt.Sprint("a", in.random.IntN(20))}
		if in.lastOrder++; in.add(&in.orders, partition, at, fmt.Sprintf(`"order":%d,"account":%q`, in.lastOrder, o.account)) {
			in.ordered[in.lastOrder] = o
		}
	})
	fill(&in.payments, func(partition int, at int64) {
		p := payment{at, in.lastOrder - in.random.Int64N(int64(12*perPartition*len(in.orders.newest))), in.random.Int64N(5000)}
		if in.add(&in.payments, partition, at, fmt.Sprintf(`"order":%d,"amount":%d`, p.order, p.amount)) {
			in.paid = append(in.paid, p)
		}
	})
	return in.records
}

// results has the rows that each query must give.
type results map[string][]string

func (r results) add(query string, values ...any) {
	r[query] = append(r[query], fmt.Sprintln(values...))
}

func seconds(column string) string { return "CAST(extract(epoch FROM " + column + ") AS bigint)" }

const countLetters = "SELECT count(*) FROM dead_letters"

func (in *input) sessions(watermark int64) results {
	query := "SELECT visitor, " + seconds("first_click") + ", " + seconds("last_click") + ", clicks FROM sessions"
	r, times := results{query: nil}, map[string][]int64{}
	r.add(countLetters, in.clicks.letters)
	for _, c := range in.clicked {
		times[c.visitor] = append(times[c.visitor], c.at)
	}
	for visitor, all := range times {
		slices.Sort(all)
		first := 0
		for i, at := range all {
			if i+1 < len(all) && all[i+1]-at <= gap {
				continue
			}
			if at+gap < watermark {
				r.add(query, visitor, all[first], at, i+1-first)
			}
			first = i + 1
		}
	}
	return r
}

func (in *input) trending(watermark int64) results {
	ranks, leaders := "SELECT "+seconds("window_start")+", place, page, clicks FROM trending", "SELECT "+seconds("period")+", place, total FROM leaders"
	r, windows, totals := results{ranks: nil, leaders: nil}, map[int64]map[string]int{}, map[[2]int64]int{}
	r.add(countLetters, in.clicks.letters)
	for _, c := range in.clicked {
		for start := c.at - c.at%minute; start+10*minute > c.at; start -= minute {
			if windows[start] == nil {
				windows[start] = map[string]int{}
			}
			windows[start][c.page]++
		}
	}
	for start, counts := range windows {
		end := start + 10*minute
		pages := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
		for i := 0; i < min(3, len(pages)) && end <= watermark; i++ {
			r.add(ranks, start, i+1, pages[i], counts[pages[i]])
			totals[[2]int64{(end - 1) - (end-1)%(5*minute), int64(i + 1)}] += counts[pages[i]]
		}
	}
	for key, total := range totals {
		if key[0]+5*minute <= watermark {
			r.add(leaders, key[0], key[1], total)
		}
	}
	return r
}

func (in *input) balances(watermark int64) results {
	const balances, unpaid = "SELECT account, total FROM balances", `SELECT "order" FROM unpaid`
	r, totals, matched := results{balances: nil, unpaid: nil}, map[string]int64{}, map[int64]bool{}
	r.add(countLetters, in.orders.letters+in.payments.letters)
	for _, p := range in.paid {
		if o, ok := in.ordered[p.order]; ok && o.at <= p.at && p.at <= o.at+within {
			totals[o.account] += p.amount
			matched[p.order] = true
		}
	}
	for account, total := range totals {
		r.add(balances, account, total)
	}
	for id, o := range in.ordered {
		if !matched[id] && o.at+within < watermark {
			r.add(unpaid, id)
		}
	}
	return r
}
