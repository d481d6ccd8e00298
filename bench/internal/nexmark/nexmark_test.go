package nexmark

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
)

func TestEventsHaveThePublishedProportions(t *testing.T) {
	const n = 200_000
	var kinds [3]float64
	var hotAuctions, hotBidders, behind float64
	var newest int64
	for i := range int64(n) {
		e := At(i)
		if kinds[e.Kind]++; e.Kind == Bid && e.Auction%hotEvery == 0 {
			hotAuctions++
		}
		if e.Kind == Bid && e.Person%hotEvery == 1 {
			hotBidders++
		}
		if newest = max(newest, e.Time); e.Time < newest {
			behind++
		}
	}
	for name, share := range map[string][2]float64{
		"people": {kinds[Person] / n, 0.02}, "auctions": {kinds[Auction] / n, 0.06}, "out of order": {behind / n, 0.1},
		"bids on hot auctions": {hotAuctions / kinds[Bid], 0.5}, "bids of hot bidders": {hotBidders / kinds[Bid], 0.75},
	} {
		if math.Abs(share[0]/share[1]-1) > 0.03 {
			t.Errorf("%s: %.3f, want %.2f", name, share[0], share[1])
		}
	}
}

// slowly has a hundredth of the rate, so that windows close and sessions end within few events.
func slowly(number int64) Event {
	e := At(number)
	shift := 99 * (number / perMillisecond)
	if e.Time += shift; e.Kind == Auction {
		e.Expires = e.Time + 20*(e.Expires+shift-e.Time)
	}
	return e
}

func newStore(tb testing.TB) *sqldb.DB {
	tb.Helper()
	db, err := sqlite.Open(tb.Context(), filepath.Join(tb.TempDir(), "state.db"))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}

func TestQueriesAgreeWithSQL(t *testing.T) {
	for _, query := range Queries {
		t.Run(query, func(t *testing.T) {
			n, at := int64(3000), slowly
			if query == "q18" { // whose horizon is right only at the full rate
				at = At
			}
			want, err := Answer(t.Context(), query, n, at)
			if err != nil || want.Rows < 10 {
				t.Fatalf("SQL gives %+v, error %v", want, err)
			}
			if got, err := Run(t.Context(), query, n, at, newStore(t)); got != want || err != nil {
				t.Errorf("got %+v, error %v; want %+v", got, err, want)
			}
		})
	}
}

func BenchmarkQueries(b *testing.B) {
	const n = 1_000_000
	for _, query := range Queries {
		b.Run(query, func(b *testing.B) {
			for b.Loop() {
				if _, err := Run(b.Context(), query, n, At, newStore(b)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(n*float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
