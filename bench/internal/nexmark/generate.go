// Package nexmark has the events of the Nexmark auction benchmark, and six of its
// queries, both as topologies and in plain SQL. Nexmark.java has them for Flink.
package nexmark

import (
	"strings"

	"github.com/gale/gale/bench/internal/work"
)

// Kind says what an event is.
type Kind int8

// The kinds of event.
const (
	Person Kind = iota
	Auction
	Bid
)

// Event is a new person, a new auction or a bid. Times are milliseconds since 1970.
type Event struct {
	Kind   Kind
	Number int64 // its place in the input
	Time   int64
	// Person is the new person, the seller or the bidder.
	Person, Auction          int64
	Price, Category, Expires int64
	Text                     string
}

// The proportions are the published ones.
const (
	// Of each 50 events, the first is a person, the next three are auctions, and the rest are bids.
	round, auctionsARound = 50, 3
	perMillisecond        = 10

	activePeople, openAuctions = 1000, 100
	// An event may name a person or an auction that is this far from being announced.
	lead = 10
	// Each hundredth person and auction is the hot one for a while.
	hotEvery   = 100
	categories = 5
	// On average an auction lasts until openAuctions more have begun.
	longestAuction = 2 * openAuctions * round / auctionsARound / perMillisecond

	// One event in ten arrives up to three seconds after its time.
	delayedOneIn, longestDelay = 10, 3000

	start = 1_767_225_600_000
)

var (
	texts      = strings.Repeat("x", 96)
	magnitudes = [...]int64{1, 10, 100, 1000, 10_000, 100_000}
)

// dice gives an event its random numbers.
type dice uint64

func (d *dice) below(n int64) int64 {
	*d++
	return int64(work.Mix(uint64(*d)) >> 32 * uint64(n) >> 32)
}

// recent picks one of the last ids up to newest, or one that is soon to come.
func (d *dice) recent(newest, last int64) int64 {
	last = min(last, newest+1)
	return newest + 1 - last + d.below(last+lead)
}

// At returns the event with a number, from 0.
func At(number int64) Event {
	d := dice(number << 4)
	e := Event{Kind: Bid, Number: number, Time: start + number/perMillisecond}
	if d.below(delayedOneIn) == 0 {
		e.Time -= d.below(longestDelay)
	}
	e.Text = texts[:32+d.below(64)]
	person, place := number/round, number%round
	if place == 0 {
		e.Kind, e.Person = Person, person
		return e
	}
	auction := person*auctionsARound + min(place, auctionsARound) - 1
	e.Price = (100 + d.below(900)) * magnitudes[d.below(int64(len(magnitudes)))]
	hot := person / hotEvery * hotEvery
	if place <= auctionsARound {
		e.Kind, e.Auction, e.Category, e.Expires = Auction, auction, d.below(categories), e.Time+1+d.below(longestAuction)
	} else {
		hot++ // the hot bidder is not the hot seller
		if e.Auction = auction / hotEvery * hotEvery; d.below(2) == 0 {
			e.Auction = d.recent(auction, openAuctions)
		}
	}
	if e.Person = hot; d.below(4) == 0 {
		e.Person = d.recent(person, activePeople)
	}
	return e
}
