package conn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const markVersion = 1

// Mark is the evidence that some state has existed. It is kept apart from that
// state, so that its loss is not taken for a first run.
type Mark struct {
	Version int `json:"version"`
	// The rest is for state in a topic: which topic, and the offsets that it has had.
	TopicID string `json:"topic_id,omitempty"`
	Start   int64  `json:"start,omitempty"`
	End     int64  `json:"end,omitempty"`
}

// ReadMarks returns the marks in a topic by their keys, and none if it does not exist.
func ReadMarks(ctx context.Context, client *kgo.Client, topic string) (map[string]Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*StartTimeout)
	defer cancel()
	marks := map[string]Mark{}
	if _, err := Look(ctx, client, End, topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return marks, nil
	}
	return marks, Scan(ctx, client, topic, func(r *kgo.Record) (err error) {
		if r.Value == nil { // an operator's way to forget one
			delete(marks, string(r.Key))
			return nil
		}
		marks[string(r.Key)], err = parseMark(r.Value)
		return err
	})
}

func parseMark(value []byte) (m Mark, err error) {
	switch err := json.Unmarshal(value, &m); {
	case m.Version > markVersion:
		return m, fmt.Errorf("it has format version %d, so %w; upgrade gale", m.Version, ErrUnfit)
	case err != nil || m.Version < 1 || min(m.Start, m.End) < 0:
		return m, fmt.Errorf("it is damaged, so %w; delete the topic", ErrUnfit)
	}
	return m, nil
}

func (m Mark) encode() []byte {
	m.Version = markVersion
	value, _ := json.Marshal(m) // a mark always encodes
	return value
}

// Put writes the mark, and creates its topic if need be.
func (m Mark) Put(ctx context.Context, client *kgo.Client, topic, key string) error {
	if err := (Topic{Name: topic, Partitions: 1, Needed: Compacted, Trusting: true}).Ensure(ctx, client); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: m.encode()}).FirstErr(); err != nil {
		client.PurgeTopicsFromProducing(topic) // it may have been created anew
		return fmt.Errorf("writing to topic %q: %w", topic, err)
	}
	return nil
}

// Compacted is the settings of a topic that keeps each key's last record for ever.
var Compacted = map[string]string{"cleanup.policy": "compact"}
