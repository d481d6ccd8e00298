package txnrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/gale/gale/internal/jobshape"
)

// A spout that commits in the lane of another, its host, is a guest there. It keeps
// its coordinator, which has its source's task and stats but no lane. Its positions
// are among the host's:
//
//	gale/with/SPOUT            the storedGuest
//	gale/with/SPOUT/PARTITION  a position of its source
const guestPrefix = "gale/with/"

// storedGuest tells a guest that was renamed from one that is new.
type storedGuest struct {
	Version int      `json:"version"`
	Inputs  []string `json:"inputs,omitempty"`
}

// member is one of a lane's sources.
type member struct {
	*input
	traits
	spout  string
	guest  string // spout, or "" for the host
	inputs []string
	tally  *tally
}

// stamps reports whether the lane gives a partition's records their time.
func (m *member) stamps(partition string) bool {
	return m.timing != nil && (m.detour == "" || m.local(partition) != m.detour)
}

func (*member) local(name string) string {
	_, local := splitName(name)
	return local
}

// joinName returns the name in the lane of a source's partition or entry.
func joinName(guest, local string) string {
	if guest == "" {
		return local
	}
	return guestName(guest) + "/" + local
}

func guestName(guest string) string { return guestPrefix + url.PathEscape(guest) }

func splitName(name string) (guest, local string) {
	rest, ok := strings.CutPrefix(name, guestPrefix)
	if !ok {
		return "", name
	}
	guest, local, _ = strings.Cut(rest, "/")
	guest, _ = url.PathUnescape(guest) // as guestName left it
	return guest, local
}

// SourcePositions returns a lane's positions by spout, with "" for its own, and without those of time.
func SourcePositions(positions map[string][]byte) map[string]map[string][]byte {
	all := map[string]map[string][]byte{}
	for name, position := range positions {
		if guest, local := splitName(name); !isOwn(name) {
			if all[guest] == nil {
				all[guest] = map[string][]byte{}
			}
			all[guest][local] = position
		}
	}
	return all
}

// renamed returns the part under other names. It shares the records.
func (p *part) renamed(rename func(string) string) part {
	q := *p
	q.Partition, q.Entries, q.entries = rename(p.Partition), map[string]entry{}, nil
	for name, e := range p.Entries {
		q.Entries[rename(name)] = e
	}
	for _, e := range p.entries {
		q.entries = append(q.entries, Move{Partition: rename(e.Partition), To: e.To})
	}
	return q
}

// of returns what one source has in the batch, under its own names.
func (c *content) of(guest string) *content {
	own := &content{Time: c.Time}
	for _, p := range c.Parts {
		if owner, local := splitName(p.Partition); owner == guest {
			q := *p
			q.Partition = local
			own.Parts = append(own.Parts, &q)
		}
	}
	return own
}

// list returns the source's partitions, by their names in the lane.
func (m *member) list(ctx context.Context, hurry <-chan struct{}) ([]string, error) {
	names, err := m.partitions(ctx, hurry)
	for i, name := range names {
		if isOwn(name) || strings.HasPrefix(name, guestPrefix) {
			return nil, m.named(fmt.Errorf("the partition name %q is one that gale uses itself; choose another", name))
		}
		names[i] = joinName(m.guest, name)
	}
	return names, m.named(err)
}

// named says whose error it is, since the lane has its host's name.
func (m *member) named(err error) error {
	if m.guest == "" || err == nil || isEOF(err) {
		return err
	}
	return fmt.Errorf("spout %q: %w", m.guest, err)
}

// memberOf finds the source that a position belongs to. It returns nil for the lane's own, and those of a spout that has left.
func (c *coordinator) memberOf(name string) *member {
	guest, _ := splitName(name)
	if i := slices.IndexFunc(c.members, func(m *member) bool { return m.guest == guest }); i >= 0 && !isOwn(name) {
		return c.members[i]
	}
	return nil
}

// check returns an error if one of the stored positions cannot be read.
func (c *coordinator) check(positions map[string][]byte, open []*content) (err error) {
	defer catch(&err)
	check := func(name string, position []byte) {
		own, ownErr := checkOwn(name, position)
		if m := c.memberOf(name); !own && m != nil {
			ownErr = m.named(m.reader.check(position))
		}
		err = cmp.Or(err, ownErr)
	}
	for name, position := range positions {
		check(name, position)
	}
	for _, batch := range open {
		for _, m := range batch.moves() {
			check(m.Partition, m.To)
		}
	}
	return cmp.Or(err, c.checkGuests(positions), c.checkCrossing(positions))
}

// checkGuests refuses a new guest that may be an old one under another name.
func (c *coordinator) checkGuests(positions map[string][]byte) error {
	var gone []jobshape.Spout
	known := SourcePositions(positions)
	for _, guest := range slices.Sorted(maps.Keys(known)) {
		if name := guestName(guest); guest != "" && c.memberOf(name+"/") == nil {
			stored, _ := decodeOwn[storedGuest](name, positions[name]) // checked already
			gone = append(gone, jobshape.Spout{Name: jobshape.Name{Spout: guest}, Shape: jobshape.Shape{Inputs: stored.Inputs}})
		}
	}
	for _, m := range c.members[1:] {
		if former := jobshape.Likeliest(slices.Clone(gone), m.inputs); len(former) > 0 && positions[guestName(m.guest)] == nil && known[m.guest] == nil {
			return fmt.Errorf("spout %q would read its input from the start, and %q, which has left the lane, may have counted that input already; give it its old name, or count all input again", m.guest, former[0].Spout)
		}
	}
	return nil
}

// gatherMembers finds the lane's sources and keyed state. All tasks have been prepared by now.
func (c *coordinator) gatherMembers() error {
	guests, spaces := c.meeting.of(c.spout.Name)
	c.spaces = spaces
	for _, g := range guests {
		c.members = append(c.members, g.own)
		c.rules.Opaque, c.settings.Final = c.rules.Opaque || g.rules.Opaque, c.settings.Final || g.settings.Final
		if own, host := g.settings, c.settings; own.BatchSize != host.BatchSize && own.BatchSize != defaultSettings.BatchSize ||
			own.Interval != host.Interval && own.Interval != defaultSettings.Interval || own.MaxOpen != host.MaxOpen && own.MaxOpen != defaultSettings.MaxOpen {
			return fmt.Errorf("spout %q commits in this spout's lane, and has other settings for its batches; give them to this spout alone", g.spout.Name)
		}
	}
	timed := slices.ContainsFunc(c.members, func(m *member) bool { return m.timing != nil })
	c.keepsTime = timed || len(spaces) > 0 || len(c.stage.From) > 0
	return c.checkAssigned()
}
