// Package pace decides how many tuples a child may have before it that it has
// not started on. Tuples that it has read and holds, as for a batch, do not count.
// The package has no goroutine, lock or clock.
package pace

import "time"

// Ceiling bounds the harm done when a quick child suddenly turns slow.
const Ceiling = 128

// Pacer numbers the tuples sent to one child, which reads them in order.
type Pacer struct {
	budget time.Duration
	limit  int64
	wary   int64 // the limit stays at one until this tuple is reached

	sent, reached int64
	since         time.Duration // the child has had unread tuples

	each        time.Duration // per tuple, in the last round
	roundTuples int64
	roundTime   time.Duration
}

// New returns a pacer that keeps the unread tuples within what the child, at its
// measured speed, starts on in the budget. The first wary tuples go one by one.
func New(budget time.Duration, wary int64) *Pacer {
	return &Pacer{budget: budget, limit: 1, wary: wary}
}

// HasRoom reports whether another tuple may be sent.
func (p *Pacer) HasRoom() bool { return p.sent-p.reached < p.limit }

// Send returns the number of the next tuple, counting from 1.
func (p *Pacer) Send(now time.Duration) int64 {
	if p.sent == p.reached {
		p.since = now
	}
	p.sent++
	return p.sent
}

// Sent is the number of the last tuple sent.
func (p *Pacer) Sent() int64 { return p.sent }

// Reached is the number of the last tuple that the child is known to have read.
func (p *Pacer) Reached() int64 { return p.reached }

// Work is how long the child needs for the unread tuples after the next.
func (p *Pacer) Work() time.Duration { return time.Duration(max(p.sent-p.reached-1, 0)) * p.each }

// Reach records that the child has read tuple n, and so all before it.
func (p *Pacer) Reach(n int64, now time.Duration) {
	if n <= p.reached {
		return
	}
	p.roundTuples += n - p.reached
	p.roundTime += now - p.since
	p.reached, p.since = n, now
	// Answers come in bursts, so only a whole round says how quick the child is.
	if p.roundTuples < p.limit && p.roundTime < p.budget {
		return
	}
	if n >= p.wary {
		fits := p.roundTuples * int64(p.budget) / max(int64(p.roundTime), 1)
		p.limit = max(min(fits, 2*p.limit, Ceiling), 1)
	}
	p.each = p.roundTime / time.Duration(p.roundTuples)
	p.roundTuples, p.roundTime = 0, 0
}
