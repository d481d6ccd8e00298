package conn

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// DefaultLimit is what brokers have always taken by default.
	DefaultLimit Limit = 1_000_012
	// MaxLimit is also the most bytes that a producer holds for the broker.
	MaxLimit = 64 << 20

	framingBytes = 512
)

// Limit is the size of the largest batch of records that a topic takes.
type Limit int32

// RecordBytes is how much key, value and headers fit in one record.
func (l Limit) RecordBytes() int { return int(l) - framingBytes }

// LimitOf makes sure that a topic exists, and returns its limit, or the default if the user may not read that.
func LimitOf(ctx context.Context, client *kgo.Client, topic string) (Limit, error) {
	if _, err := CheckTopics(ctx, client, End, topic); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if limit, err := strconv.Atoi(settingsOf(ctx, client, topic)["max.message.bytes"]); err == nil {
		return Limit(min(max(limit, framingBytes), MaxLimit)), nil
	}
	return DefaultLimit, nil
}
