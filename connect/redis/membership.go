package redis

import (
	"context"
	_ "embed" // the scripts
	"math"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	claimEvery     = 500 * time.Millisecond
	reconnectGrace = 4 * time.Second // longer than another consumer's backoff
	maxAcks        = 4096            // in one command
	// beyondAll is an id that no pending entry follows.
	beyondAll = "18446744073709551615-0"
)

var (
	//go:embed claim.lua
	claimSource string
	claimScript = goredis.NewScript(claimSource)
	//go:embed lag.lua
	lagSource string
	lagScript = goredis.NewScript(lagSource)
)

// membership is a consumer's state in one stream. Only the consumer's goroutine uses it.
type membership struct {
	*consumer
	stream string
	joined bool
	end    string

	backlog   string // where reading this consumer's own pending entries goes on; empty once done
	delivered string // the group's last delivered id
	caughtUp  bool
	nextClaim time.Time
	watching  time.Time // since when it has been in touch with the server
	wasCutOff bool
	doubtful  bool // entries are pending with a consumer that may be dead

	held   map[string]struct{} // handed to the spout, and not yet acked in Redis
	unsent []string            // of those, the finished
}

func (m *membership) join(ctx context.Context) error {
	if m.joined {
		return nil
	}
	end, err := m.client.startStream(ctx, m.stream, m.group, m.settings.readToEnd, &m.losses)
	if err != nil {
		return err
	}
	if m.joined = true; m.end == "" {
		m.end = end
	}
	return nil
}

// interrupted notes an outage. A read may have taken effect without its reply
// arriving, and the other consumers need time to show that they still live.
func (m *membership) interrupted() {
	m.backlog, m.wasCutOff = "0-0", true
	m.watching, m.nextClaim = time.Time{}, time.Time{}
}

func (m *membership) hasMore() bool { return m.backlog != "" || !m.caughtUp }

// next returns entries to emit: this consumer's own pending ones, then a dead one's, then new ones.
func (m *membership) next(ctx context.Context, count int) (entries []Entry, bytes int, err error) {
	m.caughtUp = false
	switch {
	case m.backlog != "":
		entries, bytes, err = m.readBacklog(ctx, count)
	case time.Now().After(m.nextClaim):
		entries, bytes, err = m.claim(ctx, count)
	default:
		entries, bytes, err = m.readNew(ctx, count)
	}
	var gone []string
	fresh := entries[:0]
	for _, entry := range entries {
		id := entry.ID.Entry
		if _, held := m.held[id]; held {
			continue
		}
		if m.held[id] = struct{}{}; entry.Fields == nil {
			gone = append(gone, id)
		} else {
			fresh = append(fresh, entry)
		}
	}
	if lost := m.losses.pending(m.stream, gone); lost != nil {
		return nil, 0, lost
	}
	m.unsent = append(m.unsent, gone...)
	return fresh, bytes, err
}

func (m *membership) readPending(ctx context.Context, count int, after string) (entries []Entry, bytes int, err error) {
	reply, err := m.client.do(ctx, "XREADGROUP", "GROUP", m.group, m.name, "COUNT", count, "STREAMS", m.stream, after)
	if err != nil {
		return nil, 0, inStream(m.stream, err)
	}
	if streams, _ := reply.([]any); len(streams) > 0 {
		entries, bytes = entriesOf(m.stream, streams[0].([]any)[1])
	}
	return entries, bytes, nil
}

func (m *membership) readBacklog(ctx context.Context, count int) ([]Entry, int, error) {
	const least = 64 // entries that are held or gone do not make the reads grow
	entries, bytes, err := m.readPending(ctx, max(count, least), m.backlog)
	if len(entries) > 0 {
		m.backlog = entries[len(entries)-1].ID.Entry
	} else if err == nil {
		m.backlog = ""
	}
	return entries, bytes, err
}

func (m *membership) claim(ctx context.Context, count int) ([]Entry, int, error) {
	if m.watching.IsZero() {
		m.watching = time.Now()
	}
	watched, fatal := time.Since(m.watching), m.settings.claimAfter
	if m.wasCutOff && watched < reconnectGrace {
		fatal = math.MaxInt64
	}
	kin := m.kin
	if m.wasCutOff {
		kin = "" // watching began anew, so a worker that is unheard since may be no earlier run
	}
	reply, err := m.client.run(ctx, claimScript, []string{m.stream}, m.group, m.name, count,
		fatal.Milliseconds(), watched.Milliseconds(), kin, reconnectGrace.Milliseconds(), m.losses.allowed)
	if err != nil {
		return nil, 0, inStream(m.stream, err)
	}
	entries, bytes := entriesOf(m.stream, reply[0])
	for _, id := range reply[1].([]any) {
		entries = append(entries, Entry{ID: ID{m.stream, id.(string)}})
	}
	if m.doubtful = reply[2].(int64) == 1; len(entries) == 0 {
		m.nextClaim = time.Now().Add(claimEvery)
	}
	return entries, bytes, nil
}

func (m *membership) readNew(ctx context.Context, count int) ([]Entry, int, error) {
	s, err := m.client.readStream(ctx, m.stream, count, m.end, "group", m.group, m.name, m.losses.allowed)
	if err == nil {
		err = m.losses.unread(m.stream, s)
	}
	if err != nil {
		return nil, 0, err
	}
	m.delivered, m.caughtUp = s.id, s.ended
	return s.entries, s.bytes, nil
}

func (m *membership) sendAcks(ctx context.Context) error {
	for len(m.unsent) > 0 {
		ids := m.unsent[:min(len(m.unsent), maxAcks)]
		command := append(make([]any, 0, 3+len(ids)), "XACK", m.stream, m.group)
		for _, id := range ids {
			command = append(command, id)
		}
		if _, err := m.client.do(ctx, command...); err != nil {
			return inStream(m.stream, err)
		}
		for _, id := range ids {
			delete(m.held, id)
		}
		m.unsent = m.unsent[len(ids):]
	}
	return nil
}

// beat resets the consumer's idle time, with a read that returns nothing.
func (m *membership) beat(ctx context.Context) error {
	_, _, err := m.readPending(ctx, 1, beyondAll)
	return err
}

func (m *membership) lag(ctx context.Context) (unfinished, added int64, _ error) {
	reply, err := m.client.run(ctx, lagScript, []string{m.stream}, m.group)
	if err != nil {
		return 0, 0, inStream(m.stream, err)
	}
	return reply[0].(int64), reply[1].(int64), nil
}
