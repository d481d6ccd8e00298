package kafka

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/offsets"
	"github.com/gale/gale/internal/kafka/read"
)

// Spout returns a spout that reads topics at least once, as a member of a consumer
// group. Every second, and when it stops or gives a partition up, it commits up to
// the oldest record that is not finished.
//
// Failed records are replayed by [gale.Retry], which is switched on. A record for
// which decode returns an error other than [ErrSkip] goes to the
// [gale.DeadLetters] handler as a [Record]; with no handler it ends the run.
//
// The spout's tasks share out its partitions, and call decode concurrently. One
// task emits a partition's records in order.
func Spout[T any](connection Connection, group string, topics []string, decode func(Record) (T, error), options ...Option) func(gale.Task) (gale.Spout[T, ID], error) {
	settings, all := newSettings(connection, topics, options), &members{incomplete: map[[2]string]*member{}}
	settings.Group, settings.OwnsOffsets = group, true
	return func(task gale.Task) (gale.Spout[T, ID], error) {
		member, index, leave, err := all.join(task, func(wake func()) (*read.Consumer, error) {
			return settings.open(task, wake, need(group != "", "no consumer group; name one, to keep the offsets under"), need(decode != nil, noDecoder))
		})
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.Retry(gale.RetryPolicy{}))
		return &spout[T]{decode: decode, member: member, index: index, leave: leave, maxQueue: settings.maxQueue}, nil
	}
}

// ID is how a [Spout] knows a record. It prints as topic/partition@offset.
type ID struct {
	partition *partition
	offset    int64
}

func (id ID) String() string {
	if id.partition == nil {
		return "no record"
	}
	return origin(id.partition.Topic, id.partition.Number, id.offset)
}

// partition is a task's progress on one claim. Ids point to it, so a late ack
// cannot touch a later claim on the same partition.
type partition struct {
	*read.Claim
	queue offsets.Queue
}

type spout[T any] struct {
	decode   func(Record) (T, error)
	member   *member
	index    int
	leave    func() error
	maxQueue int

	claims     []*read.Claim // the member's, as last seen
	partitions []*partition  // this task's share
	turn       int
	pinned     bool // some partition waits for an ack to make room in its queue
}

func (s *spout[T]) Next(_ context.Context, out *gale.SpoutOutput[T, ID]) error {
	// The group is joined only now, when the rest of the topology is known to work.
	if err := s.member.Start(); err != nil {
		return err
	}
	s.followClaims()
	s.pinned = false
	for range s.partitions {
		s.turn = (s.turn + 1) % len(s.partitions)
		p := s.partitions[s.turn]
		room := min(out.Room(), s.maxQueue-p.queue.Len())
		if room <= 0 {
			s.pinned = true
			continue
		}
		records, next, err := p.Take(room)
		if err != nil && err != io.EOF { //nolint:errorlint // Take returns it bare
			return err
		}
		emitted := s.emit(p, records, out)
		before := p.queue.Position()
		p.queue.Pass(next)
		p.Finish(p.queue.Position())
		if emitted {
			return nil
		}
		if len(records) > 0 || p.queue.Position() != before {
			out.WakeAfter(0)
			return nil
		}
	}
	if s.member.AtEnd() {
		s.member.wake() // the other tasks are done too
		return io.EOF
	}
	out.WakeOn(s.member.wakes[s.index])
	return s.member.Err()
}

func (s *spout[T]) emit(p *partition, records []*kgo.Record, out *gale.SpoutOutput[T, ID]) (emitted bool) {
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		value, err := s.decode(fromClient(r))
		if err != nil && errors.Is(err, ErrSkip) {
			continue
		}
		p.queue.Add(r.Offset)
		if emitted = true; err == nil {
			out.Emit(value, ID{p, r.Offset})
		} else {
			out.Reject(fromClient(r), ID{p, r.Offset}, undecodable(r, err))
		}
	}
	return emitted
}

func (s *spout[T]) followClaims() {
	claims := s.member.Claims()
	if len(claims) == len(s.claims) && (len(claims) == 0 || &claims[0] == &s.claims[0]) {
		return
	}
	known := s.partitions
	s.claims, s.partitions = claims, nil
	for _, claim := range claims {
		if i := slices.IndexFunc(known, func(p *partition) bool { return p.Claim == claim }); i >= 0 {
			s.partitions = append(s.partitions, known[i])
		} else if s.member.taskOf(claim, claims) == s.index {
			s.partitions = append(s.partitions, &partition{claim, offsets.New(claim.Start)})
		}
	}
}

func (s *spout[T]) Ack(id ID) {
	if p := id.partition; p.queue.Finish(id.offset) {
		p.Finish(p.queue.Position())
		if s.pinned {
			s.pinned = false
			s.member.wake()
		}
	}
}

// SharedByWorkers implements cluster.SharedSpout.
func (*spout[T]) SharedByWorkers() {}

// Fail is only called when the run stops. The committed offset stays before the record.
func (s *spout[T]) Fail(ID, error) {}

func (s *spout[T]) Close() error { return s.leave() }
