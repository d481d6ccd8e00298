package nexmark

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/aggregate"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/dedupe"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/txn"
	"github.com/gale/gale/window"
)

const (
	lateness = 4 * time.Second
	span     = 10 * time.Second // of every window, gap and horizon
	slide    = 2 * time.Second
)

type events = gale.Stream[event.Of[Event]]

var topologies = map[string]func(*gale.Topology, events, *sqldb.DB){
	"q0": passBids, "q4": averagePrices, "q5": hotItems, "q8": newSellers, "q11": bidSessions, "q18": lastBids,
}

// Queries lists the queries by name.
var Queries = []string{"q0", "q4", "q5", "q8", "q11", "q18"}

// Run runs one of the Queries on the events at(0) to at(n-1), and returns the digest of its rows.
func Run(ctx context.Context, query string, n int64, at func(int64) Event, db *sqldb.DB) (work.Digest, error) {
	t := gale.New(query)
	source := txn.Timed(work.Generate(n, at), func(e Event) time.Time { return time.UnixMilli(e.Time) }, lateness)
	topologies[query](t, txn.AddSpout(t, "events", db, source, txn.Final()), db)
	if err := work.RunWatched(ctx, t); err != nil {
		return work.Digest{}, err
	}
	return sqlcount.TakeDigest(ctx, db)
}

// pick keeps the events that a query needs, and of each what it needs.
func pick[T any](t *gale.Topology, all events, f func(Event) (T, bool)) gale.Stream[event.Of[T]] {
	return gale.AddBasicBolt(t, "pick", all.Shuffle(), gale.Func(func(_ context.Context, e event.Of[Event], out *gale.Emitter[event.Of[T]]) error {
		if v, ok := f(e.Value); ok {
			out.Emit(event.Of[T]{Value: v, Stamp: e.Stamp})
		}
		return nil
	}))
}

func itself(id int64) int64 { return id }

func idOf(key string) int64 {
	id, _ := strconv.ParseInt(key, 10, 64) // state.ByInt made it
	return id
}

func millis(t event.Time) int64 { return int64(t) / 1000 }

func addBid(rows *work.Digest, b Event) {
	rows.Add(b.Auction, b.Person, b.Price, b.Time, int64(len(b.Text)))
}

func bids(t *gale.Topology, all events) events {
	return pick(t, all, func(e Event) (Event, bool) { return e, e.Kind == Bid })
}

func passBids(t *gale.Topology, all events, db *sqldb.DB) {
	sqlcount.AddDigest(t, db, state.Values(bids(t, all)), addBid)
}

// offer is an auction, or a bid, which has no Expires.
type offer struct{ Auction, Time, Price, Category, Expires int64 }

// sale is the state of one auction.
type sale struct {
	From, Until, Category, Best int64
	Early                       []offer // bids that have come before the auction
}

func (s *sale) take(bid offer) {
	if s.From <= bid.Time && bid.Time <= s.Until {
		s.Best = max(s.Best, bid.Price)
	}
}

func after(millis int64) event.Time { return event.Time(millis*1000 + 1) }

// winningBids emits each auction's best bid when it expires.
var winningBids = state.Func[offer, sale, offer]{
	Order: state.AnyOrder,
	OnEvent: func(k *state.Key[sale, offer], e event.Of[offer]) error {
		switch o, s := e.Value, &k.Value; {
		case o.Expires != 0:
			early := s.Early
			*s = sale{From: o.Time, Until: o.Expires, Category: o.Category}
			for _, bid := range early {
				s.take(bid)
			}
			k.SetTimer(after(o.Expires))
		case s.Until != 0:
			s.take(o)
		default:
			if s.Early = append(s.Early, o); len(s.Early) == 1 {
				k.SetTimer(after(o.Time))
			}
		}
		return nil
	},
	OnTimer: func(k *state.Key[sale, offer], t state.Timer) error {
		switch s := &k.Value; {
		case s.Until == 0: // an auction that is still to come begins too late for the older bids
			if s.Early = slices.DeleteFunc(s.Early, func(bid offer) bool { return after(bid.Time) <= t.At }); len(s.Early) > 0 {
				k.SetTimer(after(s.Early[0].Time))
			}
		case t.At == after(s.Until):
			if s.Best > 0 {
				k.Emit(offer{Price: s.Best, Category: s.Category})
			}
			*s = sale{}
		}
		return nil
	},
}

func averagePrices(t *gale.Topology, all events, db *sqldb.DB) {
	offers := pick(t, all, func(e Event) (offer, bool) {
		return offer{e.Auction, e.Time, e.Price, e.Category, e.Expires}, e.Kind != Person
	})
	won := state.Add(t, "win", state.ByInt(offers, func(o offer) int64 { return o.Auction }), winningBids)
	means := state.Add(t, "average", state.ByInt(won, func(o offer) int64 { return o.Category }),
		window.Tumbling(span, window.Of[aggregate.Mean](func(o offer) int64 { return o.Price })))
	sqlcount.AddDigest(t, db, state.Values(means), func(rows *work.Digest, r window.Result[aggregate.Mean]) {
		sum, _ := r.Value.Sum.Int64()
		rows.Add(millis(r.Start), idOf(r.Key), sum/r.Value.Count)
	})
}

// hottest is the auctions that share the most bids.
type hottest struct {
	Bids     int64
	Auctions []int64
}

func (h *hottest) Add(count window.Result[int64]) {
	if count.Value >= h.Bids {
		h.Merge(&hottest{count.Value, []int64{idOf(count.Key)}})
	}
}

func (h *hottest) Merge(from *hottest) {
	if from.Bids > h.Bids {
		*h = hottest{Bids: from.Bids}
	}
	if from.Bids == h.Bids {
		h.Auctions = append(h.Auctions, from.Auctions...)
	}
}

func hotItems(t *gale.Topology, all events, db *sqldb.DB) {
	type count = window.Result[int64]
	auctions := pick(t, all, func(e Event) (int64, bool) { return e.Auction, e.Kind == Bid })
	counts := state.Add(t, "count", state.ByInt(auctions, itself), window.Sliding(span, slide, window.Count[int64]()))
	hot := state.Add(t, "rank", state.ByKey(counts, func(count) string { return "" }),
		window.Tumbling(slide, window.Of[hottest](func(c count) count { return c })))
	sqlcount.AddDigest(t, db, state.Values(hot), func(rows *work.Digest, r window.Result[hottest]) {
		for _, auction := range r.Value.Auctions {
			rows.Add(millis(r.End), auction, r.Value.Bids)
		}
	})
}

// seller is what is known of one person: the name if they are new, and whether they sell.
type seller struct {
	ID    int64
	Name  string
	Sells bool
}

func (s *seller) Add(from seller) { s.Merge(&from) }

func (s *seller) Merge(from *seller) {
	*s = seller{from.ID, max(s.Name, from.Name), s.Sells || from.Sells}
}

func newSellers(t *gale.Topology, all events, db *sqldb.DB) {
	facts := pick(t, all, func(e Event) (seller, bool) {
		if e.Kind == Person {
			return seller{ID: e.Person, Name: e.Text}, true
		}
		return seller{ID: e.Person, Sells: true}, e.Kind == Auction
	})
	joined := state.Add(t, "join", state.ByInt(facts, func(s seller) int64 { return s.ID }),
		window.Tumbling(span, window.Of[seller](func(s seller) seller { return s })))
	sqlcount.AddDigest(t, db, state.Values(joined), func(rows *work.Digest, r window.Result[seller]) {
		if s := r.Value; s.Name != "" && s.Sells {
			rows.Add(s.ID, int64(len(s.Name)), millis(r.Start))
		}
	})
}

func bidSessions(t *gale.Topology, all events, db *sqldb.DB) {
	bidders := pick(t, all, func(e Event) (int64, bool) { return e.Person, e.Kind == Bid })
	sessions := state.Add(t, "sessions", state.ByInt(bidders, itself), window.Sessions(span, window.Count[int64]()))
	sqlcount.AddDigest(t, db, state.Values(sessions), func(rows *work.Digest, r window.Result[int64]) {
		rows.Add(idOf(r.Key), r.Value, millis(r.Start), millis(r.End))
	})
}

// lastBids forgets a bidder and an auction after a span, when no more of their bids can come.
func lastBids(t *gale.Topology, all events, db *sqldb.DB) {
	pairs := state.ByInt(bids(t, all), func(b Event) int64 { return b.Auction<<32 | b.Person })
	sqlcount.AddDigest(t, db, state.Values(state.Add(t, "last", pairs, dedupe.Last[Event](span))), addBid)
}
