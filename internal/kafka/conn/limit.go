package conn

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// DefaultLimit is what brokers have always taken by default.
	DefaultLimit Limit = 1_000_012
	// MaxLimit is also the most bytes that a producer holds for the broker.
	MaxLimit = 64 << 20

	framingBytes = 512
)

// Limit is the size of the largest batch of records that a topic takes, after compression.
type Limit int32

// RecordBytes is how much key, value and headers fit in one record, however they compress.
func (l Limit) RecordBytes() int { return int(l) - framingBytes }

// LimitOf makes sure that a topic exists, and returns its limit, or the default if the user may not read that.
func LimitOf(ctx context.Context, client *kgo.Client, topic string) (Limit, error) {
	if _, err := CheckTopics(ctx, client, End, topic); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	settings, err := settingsOf(ctx, client, topic)
	if err != nil && !IsForbidden(err) {
		return 0, fmt.Errorf("reading the settings of topic %q: %w", topic, err)
	}
	if limit, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
		return Limit(min(max(limit, framingBytes), MaxLimit)), nil
	}
	return DefaultLimit, nil
}

// Unlimited leaves it to the broker to judge a record's size, and compresses it as well as its first writer may have.
func Unlimited() []kgo.Opt {
	return []kgo.Opt{kgo.ProducerBatchMaxBytes(MaxLimit), kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.GzipCompression())}
}

// Size is what a record counts against [Limit.RecordBytes].
func Size(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + 8
	}
	return size
}

// cutHeader has the size that a dead letter had before it was cut.
const cutHeader = "gale-cut"

// Cut shortens a dead letter that the topic has refused as too large, and reports
// whether it could. It takes from the longest fields, and changes none of their bytes.
func (l Limit) Cut(r *kgo.Record) bool {
	const shortest = 64 // a field that is no longer is left alone
	before := Size(r)
	room := l.RecordBytes()
	if before <= room {
		room = before / 2 // the limit is a guess, or was lowered
	}
	r.Headers = slices.Clone(r.Headers)
	if !slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == cutHeader }) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: cutHeader, Value: strconv.AppendInt(nil, int64(before), 10)})
	}
	for over := Size(r) - room; over > 0; over = Size(r) - room {
		longest := &r.Value
		if len(r.Key) > len(*longest) {
			longest = &r.Key
		}
		for i := range r.Headers {
			if len(r.Headers[i].Value) > len(*longest) {
				longest = &r.Headers[i].Value
			}
		}
		n := len(*longest)
		if n <= shortest {
			r.Headers = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool { return !strings.HasPrefix(h.Key, "gale-") })
			break
		}
		*longest = (*longest)[:max(n-over, n/2)]
	}
	return Size(r) < before
}
