package flow

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale/internal/ledger"
)

const (
	senderBolt   = 0
	receiverBolt = 1
)

// item says what its run must say, and is wide enough to show a torn write.
type item struct {
	serial int
	roots  []ledger.Root
	edge   uint32
	again  int
}

type rig struct {
	box     *Outbox
	buffer  *SendBuffer[item]
	inbox   *Inbox[item]
	mailbox *Mailbox
	sent    [2]atomic.Uint64
}

func newRig(t *testing.T) *rig {
	r := &rig{inbox: NewInbox[item](), mailbox: NewMailbox()}
	r.box = NewBoltOutbox(senderBolt, []*Mailbox{r.mailbox})
	r.buffer = NewSendBuffer(r.box, r.inbox, Link{Bolt: receiverBolt, Sent: []*atomic.Uint64{&r.sent[0], &r.sent[1]}})
	r.box.OpenAckLog()
	t.Cleanup(r.box.Stop)
	return r
}

// steal is a round of the watchdog that finds the writer silent.
func (r *rig) steal() bool {
	r.box.mu.Lock()
	defer r.box.mu.Unlock()
	return r.box.collect(false)
}

// The writer plays a bolt that emits children for a few messages and acks them,
// while another goroutine cuts its buffer without pause.
func TestCutsUnderAWriterLoseAndReorderNothing(t *testing.T) {
	const parents = 60_000
	r := newRig(t)
	r.box.watchdog.stopped = true
	r.box.eager.Store(false)
	children := func(parent ledger.Root) int { return int((parent-1)/3) % 7 }

	var workers sync.WaitGroup
	var written atomic.Bool
	workers.Go(func() {
		defer written.Store(true)
		random, serial := rand.New(rand.NewPCG(1, 2)), 0
		for first := ledger.Root(1); first <= 3*parents; first += 3 {
			roots := []ledger.Root{first, first + 1, first + 2}[:1+random.IntN(3)]
			r.box.SetRoots(roots)
			for range children(first) {
				edge := uint32(random.IntN(8) / 7)
				r.buffer.putVia(edge, item{serial, roots, edge, serial})
				serial++
			}
			for _, root := range roots {
				r.box.Ack(root)
			}
			if random.IntN(200) == 0 {
				r.box.Flush()
				runtime.Gosched()
			}
		}
		r.box.Flush()
	})
	workers.Go(func() {
		for !written.Load() {
			r.steal()
			runtime.Gosched()
		}
	})
	defer workers.Wait()
	defer r.inbox.Shut()

	var mail Mail
	var chunk *Chunk[item]
	var byEdge [2]uint64
	counted, seen := make([]int, 3*parents+1), make([]int, 3*parents+1)
	serial, acked := 0, 0
	for finished := false; !finished || chunk != nil; {
		finished = written.Load()
		chunk = r.inbox.Next(chunk)
		if r.mailbox.Take(&mail) {
			for _, d := range mail.Deltas {
				if d.Bolt == receiverBolt {
					counted[d.Root] += int(d.N)
					continue
				}
				if counted[d.Root] != children(d.Root) {
					t.Fatalf("message %d was acked with %d of %d children counted", d.Root, counted[d.Root], children(d.Root))
				}
				if d.Root%3 == 1 {
					acked++
				}
			}
		}
		if chunk == nil {
			runtime.Gosched()
			continue
		}
		for i := 0; i < len(chunk.Runs)-1; {
			runs, end := runAt(chunk.Runs, i)
			i += len(runs)
			for _, v := range chunk.Values[runs[0].Start:end] {
				sameRoots := slices.EqualFunc(runs, v.roots, func(run Run, root ledger.Root) bool { return run.Root == root })
				if v.serial != serial || v.again != serial || !sameRoots || v.edge != runs[0].Edge {
					t.Fatalf("tuple %d is %+v in runs %v", serial, v, runs)
				}
				serial++
				byEdge[v.edge]++
				for _, root := range v.roots {
					if seen[root]++; seen[root] > counted[root] {
						t.Fatalf("a tuple of message %d arrived before it was counted", root)
					}
				}
			}
		}
	}
	if acked != parents || !slices.Equal(seen, counted) {
		t.Errorf("%d of %d parents were acked; all that was counted arrived: %v", acked, parents, slices.Equal(seen, counted))
	}
	if sent := [2]uint64{r.sent[0].Load(), r.sent[1].Load()}; sent != byEdge {
		t.Errorf("sent by edge: %v, want %v", sent, byEdge)
	}
}

func TestWatchdogSendsForABlockedWriterAndMarksItSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		expect := func(when string, backlog int, slow bool) {
			t.Helper()
			if r.inbox.Backlog() != backlog || r.box.Slow() != slow {
				t.Fatalf("%s: %d sent and slow %v, want %d and %v", when, r.inbox.Backlog(), r.box.Slow(), backlog, slow)
			}
		}
		r.buffer.Put(item{})
		expect("at first", 1, true)
		for range quickRun {
			r.box.Pace()
		}
		r.buffer.Put(item{})
		expect("once fast", 1, false)
		time.Sleep(2 * watchEvery)
		synctest.Wait()
		expect("blocked", 2, true)
		for range quickRun + 2 {
			r.buffer.Put(item{})
		}
		expect("after a burst in the same call", 3+quickRun, true)
		r.box.Pace()
		expect("after that call", 4+quickRun, false)
	})
}

func TestOnlyBuffersThatFillGetLargeChunks(t *testing.T) {
	r := newRig(t)
	r.box.watchdog.stopped = true
	r.box.eager.Store(false)
	var sizes []int
	for len(sizes) < 6 {
		r.buffer.Put(item{})
		if c := r.inbox.Next(nil); c != nil {
			sizes = append(sizes, len(c.Values))
		}
	}
	limit := chunkLimit[item]()
	if want := []int{16, 64, 256, 1024, limit, limit}; !slices.Equal(sizes, want) {
		t.Errorf("chunk sizes: %v, want %v", sizes, want)
	}
	if small, large := chunkLimit[struct{}](), chunkLimit[[1 << 16]byte](); small != maxChunk || large != minChunk {
		t.Errorf("limits for the smallest and largest values: %d and %d", small, large)
	}
}

// runAt returns the roots of the values that start at run i, and where those values end.
func runAt(runs []Run, i int) (roots []Run, end int) {
	next := i + 1
	for runs[next].Start == runs[i].Start {
		next++
	}
	return runs[i:next], int(runs[next].Start)
}
