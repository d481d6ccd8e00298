package txn

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
)

// An empty state is a first run only if nothing says otherwise. So before a topology
// writes, it leaves a mark in a second topic, which names the state's topic by its
// id and says how far that reached. The methods here need the turn.

// verifyInterval is how long commits go on before the topic is looked at again.
const verifyInterval = 2 * time.Second

func (l *log) marksTopic() string { return l.partition.Topic + ".marks" }

func (l *log) lost(what string) error {
	return fmt.Errorf("%w: the state is gone, since its topic %s; a run would repeat what it has done; to accept that, %s", conn.ErrLost, what, conn.AllowLostState)
}

func (l *log) readMarks(ctx context.Context) (err error) {
	if l.marks, err = conn.ReadMarks(ctx, l.client, l.marksTopic()); conn.IsForbidden(err) {
		l.marksDenied, err = err, nil
	}
	return err
}

// checkNotDeleted keeps a topic that is missed from being created. Where there is no
// mark, the brokers still know its transactional ids for a week.
func (l *log) checkNotDeleted(ctx context.Context) error {
	if _, err := conn.Look(ctx, l.client, conn.End, l.partition.Topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	used := len(l.marks) > 0
	if !used {
		listed, _ := kadm.NewClient(l.client).ListTransactions(ctx, nil, nil) // brokers before 3.0 have no list
		used = slices.ContainsFunc(listed.TransactionalIDs(), regexp.MustCompile("^"+regexp.QuoteMeta(l.partition.Topic)+`\.[0-9a-f]{24}$`).MatchString)
	}
	if !used {
		return nil
	}
	// Another worker may have created it since.
	_, err := conn.CheckTopics(ctx, l.client, conn.End, l.partition.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return l.lost("was deleted")
	}
	return err
}

// verify makes sure that the topic is still the one that was opened, and returns an edge of it.
func (l *log) verify(ctx context.Context, edge conn.Edge) (int64, error) {
	found, err := conn.Look(ctx, l.client, conn.Start, l.partition.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) { // one broker's word is not enough
		found, err = conn.CheckTopics(ctx, l.client, conn.Start, l.partition.Topic)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return 0, l.lost("was deleted during the run")
	case err != nil:
		return 0, err
	case found.IDs[l.partition.Topic] != l.id:
		return 0, l.lost("was deleted and created anew during the run")
	case found.Ends[l.partition] > l.start:
		return 0, l.lost("was trimmed during the run")
	}
	ends, err := conn.ListOffsets(ctx, l.client, edge, l.partition.Topic)
	if err != nil {
		return 0, err
	}
	if edge == conn.End && ends[l.partition] < l.next {
		return 0, l.lost("was truncated during the run")
	}
	l.verified = time.Now()
	return ends[l.partition], nil
}

// admit compares the topic, which ends at end, with a topology's mark.
func (l *log) admit(topology string, end int64) error {
	if topology == "" || l.admitted[topology] {
		return nil
	}
	switch mark, marked := l.marks[topology]; {
	case marked && mark.TopicID != l.id:
		return l.accept(topology, "was deleted and created anew")
	case l.start > mark.Start:
		return l.accept(topology, fmt.Sprintf("has lost its records before offset %d, by retention or by hand", l.start))
	case end < mark.End:
		return l.accept(topology, fmt.Sprintf("was truncated from offset %d to %d", mark.End, end))
	}
	l.admitted[topology] = true
	return nil
}

// accept goes on after a loss if the user has said so.
func (l *log) accept(topology, what string) error {
	if !l.connection.AllowLostState {
		return l.lost(what)
	}
	l.logger.Warn("kafka: state is lost, so input may take effect again: its topic "+what, "topic", l.partition.Topic)
	l.admitted[topology] = true
	return nil
}

// mark comes before a topology's first write, and again after it, when the topic is no longer empty.
func (l *log) mark(ctx context.Context, topology string) error {
	done := false
	if err := l.with(ctx, func() error { done = l.marked[topology]; return nil }); done || err != nil {
		return err
	}
	if err := l.read(ctx, topology, false, func(*view) {}); err != nil {
		return err
	}
	return l.with(ctx, func() error {
		if l.marksDenied == nil {
			err := conn.Mark{TopicID: l.id, Start: l.start, End: l.next}.Put(ctx, l.client, l.marksTopic(), topology)
			if !conn.IsForbidden(err) {
				l.marked[topology] = err == nil && l.next > 0
				return err
			}
			l.marksDenied = err
		}
		if l.next == 0 && !l.connection.AllowLostState {
			return gale.Permanent(fmt.Errorf("it is empty, and without topic %q gale cannot tell a first run from lost state; grant create, read and write on that, or for the first run %s: %w", l.marksTopic(), conn.AllowLostState, l.marksDenied))
		}
		l.marked[topology] = true
		return nil
	})
}

// Mark records that a topology has state here. If had is set the caller knows that
// from elsewhere, so a topic that shows no sign of it has been replaced.
func (s *Store) Mark(ctx context.Context, topology string, had bool) error {
	l := s.log
	err := l.with(ctx, func() error {
		if !had {
			return nil
		}
		if err := l.readMarks(ctx); err != nil { // another worker may just have left one
			return err
		}
		end, err := l.verify(ctx, conn.End)
		if _, marked := l.marks[topology]; err == nil && !marked && end == 0 {
			return l.accept(topology, "was deleted")
		}
		return err
	})
	if err == nil {
		err = l.mark(ctx, topology)
	}
	return s.explain(err)
}
