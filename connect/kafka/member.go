package kafka

import (
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
)

// member is the one group member behind all the tasks of a spout. As members of
// their own they would rebalance against each other at every start and stop.
type member struct {
	*read.Consumer
	wakes []read.Signal // one for each task

	joined, present int // under the mutex of members

	mu    sync.Mutex
	tasks map[conn.Partition]int
}

// members finds the member for each task that is being prepared.
type members struct {
	mu         sync.Mutex
	incomplete map[[2]string]*member // those that more tasks will join, by topology and component
}

// join gives a task its index in the member. The last one to leave closes the consumer.
func (ms *members) join(task gale.Task, open func(wake func()) (*read.Consumer, error)) (m *member, index int, leave func() error, err error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	key := [2]string{task.Topology, task.Component}
	if m = ms.incomplete[key]; m == nil {
		m = &member{tasks: map[conn.Partition]int{}}
		for range max(task.Count, 1) {
			m.wakes = append(m.wakes, read.NewSignal())
		}
		if m.Consumer, err = open(m.wake); err != nil {
			return nil, 0, nil, err
		}
		ms.incomplete[key] = m
	}
	index = m.joined
	m.present++
	if m.joined++; m.joined == len(m.wakes) {
		delete(ms.incomplete, key)
	}
	return m, index, sync.OnceValue(func() error {
		ms.mu.Lock()
		m.present--
		last := m.present == 0
		if last && ms.incomplete[key] == m {
			delete(ms.incomplete, key)
		}
		ms.mu.Unlock()
		if !last {
			return nil
		}
		return m.Close()
	}), nil
}

func (m *member) wake() {
	for _, signal := range m.wakes {
		signal.Send()
	}
}

// taskOf says which task emits a claim: for a new partition, the one that has
// fewest. A partition stays with its task, whose claims then need no lock.
func (m *member) taskOf(claim *read.Claim, all []*read.Claim) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.tasks[claim.Partition]; !ok {
		load := make([]int, len(m.wakes))
		for _, other := range all {
			if index, ok := m.tasks[other.Partition]; ok {
				load[index]++
			}
		}
		m.tasks[claim.Partition] = slices.Index(load, slices.Min(load))
	}
	return m.tasks[claim.Partition]
}
