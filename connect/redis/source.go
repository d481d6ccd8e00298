package redis

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// Source reads streams from their start in a transactional topology, each as one
// partition. Its positions are in the [txn.Store]: it uses no consumer group and
// writes nothing to Redis. An entry that decode refuses goes to [txn.DeadLetters].
//
// Entries must stay in the stream until their batch has committed: see [AllowLoss].
func Source[T any](url string, streams []string, decode func(Entry) (T, error), options ...Option) txn.Source[T] {
	s, streams := newSettings(options), slices.Clone(streams)
	inputs := make([]string, len(streams))
	for i, stream := range streams {
		inputs[i] = inputName(stream)
	}
	return txn.Partitioned(func(task gale.Task) (*source[T], error) {
		if err := checkInput(streams, decode != nil); err != nil {
			return nil, err
		}
		client, err := connect(task, url, s)
		if err != nil {
			return nil, err
		}
		reading := txn.ReadingOf(task.Context())
		r := &source[T]{
			client: client, task: task, decode: decode, readToEnd: s.readToEnd || reading.ToEnd,
			names: streams, streams: map[string]*progress{}, losses: losses{task: task, allowed: s.allowLoss},
		}
		if !reading.FromStart {
			r.startGroup = s.startGroup
		}
		for _, name := range streams {
			r.streams[name] = &progress{size: 16}
		}
		r.lag = watchLag(client, task, streams)
		return r, nil
	}).Named(inputs...)
}

const positionVersion = 1

// position is a reader's place, as read.lua describes it.
type position struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Seen    int64  `json:"seen"`
}

var entryID = regexp.MustCompile(`^\d{1,20}-\d{1,20}$`)

// resolved returns the position with the zero value spelled out.
func (p position) resolved(stream string) (position, error) {
	switch {
	case p == position{}:
		return position{positionVersion, "0-0", -1}, nil
	case p.Version != positionVersion:
		return p, fmt.Errorf("redis: the stored position in stream %q has format version %d, and this gale reads version %d; upgrade gale", stream, p.Version, positionVersion)
	case !entryID.MatchString(p.ID):
		return p, fmt.Errorf("redis: the stored position in stream %q is damaged: %q is no entry id; restore the store from a backup", stream, p.ID)
	}
	return p, nil
}

type source[T any] struct {
	*client
	task       gale.Task
	decode     func(Entry) (T, error)
	readToEnd  bool
	startGroup string
	names      []string
	streams    map[string]*progress
	losses     losses
	lag        *lagWatch
}

type progress struct {
	end  string
	size int // of the next read
}

func (s *source[T]) Partitions(ctx context.Context) ([]string, error) {
	for _, name := range s.names {
		if p := s.streams[name]; p.end == "" {
			var err error
			if p.end, err = s.startStream(ctx, name, "", s.readToEnd, &s.losses); err != nil {
				return nil, err
			}
		}
	}
	return s.names, nil
}

// resolve starts a stream that has no position after what the start group has finished.
func (s *source[T]) resolve(ctx context.Context, stream string, p position) (position, error) {
	start, err := p.resolved(stream)
	if p != (position{}) || s.startGroup == "" {
		return start, err
	}
	groups, err := s.do(ctx, "XINFO", "GROUPS", stream)
	if err != nil && !strings.Contains(err.Error(), "no such key") {
		return start, inStream(stream, err)
	}
	list, _ := groups.([]any)
	for _, item := range list {
		switch group := fieldsOf(item.([]any)); {
		case group["name"] != s.startGroup:
		case group["pending"] != int64(0):
			return start, fmt.Errorf("redis: stream %q: the group %q has %d pending entries, which may or may not have been counted; "+
				"let the earlier release finish them, or settle them with XPENDING and XACK", stream, s.startGroup, group["pending"])
		default:
			start.ID = group["last-delivered-id"].(string)
			if seen, known := group["entries-read"].(int64); known {
				start.Seen = seen
			}
		}
	}
	return start, nil
}

func (s *source[T]) Read(ctx context.Context, stream string, from position, limit int) (part txn.Part[T, position], err error) {
	if from, err = s.resolve(ctx, stream, from); err != nil {
		return part, err
	}
	p := s.streams[stream]
	read, err := s.readStream(ctx, stream, min(limit, p.size), p.end, "after", from.ID, from.Seen)
	if err == nil {
		err = s.losses.unread(stream, read)
	}
	if err != nil {
		return part, err
	}
	if len(read.entries) > 0 {
		p.size = fitting(len(read.entries), read.bytes)
	}
	s.lag.read(stream, read)
	s.decodeInto(&part, read.entries, read.bytes)
	part.End = position{positionVersion, read.id, read.seen}
	if read.ended && s.readToEnd {
		return part, io.EOF
	}
	return part, nil
}

// Reread leaves it to package txn to refuse a stretch that has lost entries, unless that is allowed.
func (s *source[T]) Reread(ctx context.Context, stream string, from, to position) (part txn.Part[T, position], err error) {
	if from, err = s.resolve(ctx, stream, from); err != nil {
		return part, err
	}
	if part.End, err = to.resolved(stream); err != nil {
		return part, err
	}
	for after := from.ID; after != part.End.ID; {
		reply, err := s.do(ctx, "XRANGE", stream, "("+after, part.End.ID, "COUNT", maxReadEntries)
		if err != nil {
			return part, inStream(stream, err)
		}
		entries, bytes := entriesOf(stream, reply)
		if len(entries) == 0 {
			break
		}
		s.decodeInto(&part, entries, bytes)
		after = entries[len(entries)-1].ID.Entry
	}
	if read := int64(len(part.Records) + len(part.Rejected)); s.losses.allowed && read != part.End.Seen-max(from.Seen, 0) {
		return part, txn.ErrChanged // reading anew counts what is lost
	}
	return part, nil
}

func (s *source[T]) decodeInto(part *txn.Part[T, position], entries []Entry, bytes int) {
	part.Bytes += bytes
	part.Records = slices.Grow(part.Records, len(entries))
	for _, entry := range entries {
		if value, err := s.decode(entry); err != nil {
			part.Rejected = append(part.Rejected, gale.DeadLetter{Origin: entry.ID.String(), Value: entry, Cause: err})
		} else {
			part.Records = append(part.Records, value)
		}
	}
}

func (s *source[T]) Committed(_ context.Context, stream string, at position) error {
	s.lag.committed(stream, at.Seen)
	return nil
}

func (s *source[T]) Close() error {
	s.lag.stop()
	err := s.client.Close()
	s.lag.watching.Wait()
	return err
}
