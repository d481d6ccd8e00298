package txnrun

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gale/gale"
)

// meeting is where the tasks of a topology leave what a lane needs of them.
type meeting struct {
	mu           sync.Mutex
	hosts        map[string]string // of each batch spout; most are their own
	order        []string          // in which the spouts were added
	timed        map[string]bool
	stateful     map[string]bool // by bolt
	coordinators map[string]*coordinator
	spaces       map[string]space // by bolt
	relays       sync.Map         // the relayMaker of each bolt with an outbox
}

type space struct {
	spout    string
	task     context.Context // has ended if the space is that of an earlier run
	earliest Earliest
}

func newMeeting() *meeting {
	return &meeting{hosts: map[string]string{}, timed: map[string]bool{}, stateful: map[string]bool{}, coordinators: map[string]*coordinator{}, spaces: map[string]space{}}
}

// HostOf returns the spout whose lane a batch spout commits in, or "" if there is no such batch spout.
func HostOf(t *gale.Topology, spout string) string { return meetingOf(t).hostOf(spout) }

func (m *meeting) hostOf(spout string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hosts[spout]
}

func (m *meeting) addSpout(spout, host string, timed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hosts[spout] == "" {
		m.order = append(m.order, spout)
	}
	m.hosts[spout], m.timed[spout] = host, timed
}

func (m *meeting) join(c *coordinator) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.coordinators[c.spout.Name] = c
}

func (m *meeting) coordinator(spout string) *coordinator {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.coordinators[spout]
}

// AddSpace has the lane of a stateful bolt ask when its keys have work due.
func AddSpace(t *gale.Topology, task gale.Task, spout string, earliest Earliest) {
	m := meetingOf(t)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spaces[task.Component] = space{spout, task.Context(), earliest}
}

func (m *meeting) of(host string) (guests []*coordinator, spaces []Earliest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, spout := range m.order {
		if spout != host && m.hosts[spout] == host {
			guests = append(guests, m.coordinators[spout])
		}
	}
	for _, bolt := range slices.Sorted(maps.Keys(m.spaces)) {
		if s := m.spaces[bolt]; s.spout == host && s.task.Err() == nil {
			spaces = append(spaces, s.earliest)
		}
	}
	return guests, spaces
}

// withGuests adds the edges by which hosts signal their guests, which a plan lacks until it is complete.
func (m *meeting) withGuests(plan gale.Plan) gale.Plan {
	plan.Edges = slices.Clip(plan.Edges)
	for _, c := range plan.Components {
		if host := m.hostOf(c.Name); host != "" && host != c.Name {
			plan.Edges = append(plan.Edges, gale.EdgePlan{From: coordinatorOf(host), To: c.Name, Grouping: gale.GroupingControl})
		}
	}
	return plan
}
