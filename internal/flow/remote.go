package flow

import "github.com/gale/gale/internal/ledger"

// remote is the state of a port whose subscribers are in another process.
type remote struct {
	asking  bool // the emit under way is from EmitTargets
	targets func() []int
}

// RemotePort returns a port that calls send for each tuple, with the messages
// that it belongs to and whether targets will be called for it.
func RemotePort[T any](box *Outbox, send func(v T, roots []ledger.Root, asking bool), targets func() []int) Port[T] {
	far, one := &remote{targets: targets}, make([]ledger.Root, 1)
	p := NewPort(box, ToChosen(Sink[T]{}, func(v T) []int {
		roots, asking := box.roots, far.asking
		if far.asking = false; len(roots) == 0 && box.root != 0 {
			one[0], roots = box.root, one
		}
		send(v, roots, asking)
		return nil
	}))
	p.remote = far
	return p
}

// EmitTargets is Emit and then Targets.
func (p *Port[T]) EmitTargets(v T) []int {
	if p.remote != nil {
		p.remote.asking = true
	}
	p.Emit(v)
	return p.Targets()
}
