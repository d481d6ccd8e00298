package kafka

import (
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
)

// member is the one group member behind all the tasks of a spout. As members of
// their own they would rebalance against each other at every start and stop.
type member struct {
	*read.Consumer
	bells []flow.Bell // one for each seat

	seated, present int // under the mutex of members

	mu    sync.Mutex
	seats map[conn.Partition]int
}

// members finds the member for each task that is being prepared.
type members struct {
	mu      sync.Mutex
	seating map[[2]string]*member // those with seats left, by topology and component
}

// join gives a task a seat. The last one to leave closes the consumer.
func (ms *members) join(task gale.Task, open func(wake func()) (*read.Consumer, error)) (m *member, seat int, leave func() error, err error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	key := [2]string{task.Topology, task.Component}
	if m = ms.seating[key]; m == nil {
		m = &member{seats: map[conn.Partition]int{}}
		for range max(task.Count, 1) {
			m.bells = append(m.bells, flow.NewBell())
		}
		if m.Consumer, err = open(m.wake); err != nil {
			return nil, 0, nil, err
		}
		ms.seating[key] = m
	}
	seat = m.seated
	m.present++
	if m.seated++; m.seated == len(m.bells) {
		delete(ms.seating, key)
	}
	return m, seat, sync.OnceValue(func() error {
		ms.mu.Lock()
		m.present--
		last := m.present == 0
		if last && ms.seating[key] == m {
			delete(ms.seating, key)
		}
		ms.mu.Unlock()
		if !last {
			return nil
		}
		return m.Close()
	}), nil
}

func (m *member) wake() {
	for _, bell := range m.bells {
		bell.Ring()
	}
}

// seatOf says which task emits a claim: for a new partition, the one that has
// fewest. A partition stays with its task, whose claims then need no lock.
func (m *member) seatOf(claim *read.Claim, all []*read.Claim) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.seats[claim.Partition]; !ok {
		load := make([]int, len(m.bells))
		for _, other := range all {
			if seat, ok := m.seats[other.Partition]; ok {
				load[seat]++
			}
		}
		m.seats[claim.Partition] = slices.Index(load, slices.Min(load))
	}
	return m.seats[claim.Partition]
}
