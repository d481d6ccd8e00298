package flow

import "github.com/gale/gale/internal/ledger"

// Port is one output stream of one task, with a route to each subscriber.
type Port[T any] struct {
	box      *Outbox
	only     *SendBuffer[T] // set when every tuple goes to this buffer and no other
	picker   *Route[T]      // set when every tuple goes to the one buffer that this picks
	routes   []*Route[T]
	single   bool // there is one route, and it picks one task
	onlyBolt int32
	refuse   error
	remote   *remote
}

// NewPort returns a port that sends each tuple along all the routes.
func NewPort[T any](box *Outbox, routes ...*Route[T]) Port[T] {
	p := Port[T]{box: box, routes: routes}
	if p.single = len(routes) == 1 && routes[0].kind != toChosen; p.single {
		p.onlyBolt = routes[0].sink.Bolt
	}
	if p.single && routes[0].sink.put == nil {
		switch r := routes[0]; r.kind {
		case toFirst:
			p.only = r.sink.buffers[0]
		case toOwner, toShuffled:
			p.picker = r
		}
	}
	return p
}

// RefusingPort returns a port whose Emit panics with reason.
func RefusingPort[T any](box *Outbox, reason error) Port[T] {
	return Port[T]{box: box, refuse: reason}
}

// Refusal is the reason why nothing may be emitted here, or nil.
func (p *Port[T]) Refusal() error { return p.refuse }

// Emit sends v as a tuple of the outbox's current roots.
func (p *Port[T]) Emit(v T) {
	l := p.only
	if l == nil { // the usual cases of Route.send, without the call
		switch r := p.picker; {
		case r != nil && r.kind == toOwner:
			r.last = r.key(v).Owner(len(r.sink.buffers))
			l = r.sink.buffers[r.last]
		case r != nil && r.left > 0 && r.rests == p.box.rests:
			r.left--
			l = r.sink.buffers[r.last]
		default:
			p.route(v)
			return
		}
	}
	box, mark := p.box, l.mark.Load()
	box.emitted++
	if root := box.root; l.root != root { // Put, likewise
		if len(box.roots) > 0 {
			l.Put(v)
			return
		}
		l.root, l.runs[mark>>32] = root, Run{root, uint32(mark), l.edge}
		mark += oneRun
	}
	if l.write(mark, v) || box.eager.Load() {
		box.spill()
	}
}

func (p *Port[T]) route(v T) {
	box := p.box
	box.emitted++
	if p.refuse != nil {
		panic(p.refuse)
	}
	for _, r := range p.routes {
		r.send(box, v)
	}
	if box.eager.Load() { // a slow call shows its progress, also if the tuple went nowhere
		box.PublishEmitted()
	}
}

// OnlyBolt returns the bolt that gets one copy of each emit, if no other gets any.
func (p *Port[T]) OnlyBolt() (bolt int32, ok bool) { return p.onlyBolt, p.single }

// Count enters the copies of the last emit in l, and reports whether there were any.
func (p *Port[T]) Count(l *ledger.Ledger, root ledger.Root) (sent bool) {
	for _, r := range p.routes {
		copies := 1
		if r.kind == toChosen {
			copies = len(r.chosen)
		}
		l.Add(root, r.sink.Bolt, int32(copies))
		sent = sent || copies > 0
	}
	return sent
}

// Targets returns the ids of the tasks that got the last emit.
func (p *Port[T]) Targets() []int {
	if p.remote != nil {
		return p.remote.targets()
	}
	ids := []int{}
	for _, r := range p.routes {
		if r.kind != toChosen {
			ids = append(ids, r.sink.Tasks[r.last])
		}
		for _, task := range r.chosen {
			ids = append(ids, r.sink.Tasks[task])
		}
	}
	return ids
}
