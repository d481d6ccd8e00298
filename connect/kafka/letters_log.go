package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/internal/kafka/conn"
)

// ReadLetters shows visit each open letter that is committed in a topic, the
// oldest first. A missing topic has none.
func ReadLetters(ctx context.Context, connection Connection, topic string, visit func(letter.Letter)) error {
	client, err := conn.Settings(connection).Dial(ctx)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	defer client.Close()
	all, err := fetchLetters(ctx, client, topic)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("kafka: reading the dead letters in %q: %w", topic, err)
	}
	slices.SortStableFunc(all, func(a, b letter.Letter) int { return a.Time.Compare(b.Time) })
	log := letter.Log{}
	for _, l := range all {
		log.Add(l)
	}
	for _, l := range all {
		if log.Take(l) {
			visit(l)
		}
	}
	return nil
}

func fetchLetters(ctx context.Context, client *kgo.Client, topic string) (all []letter.Letter, _ error) {
	starts, err := conn.ListOffsets(ctx, client, conn.Start, topic)
	if err != nil {
		return nil, err
	}
	ends, err := conn.ListOffsets(ctx, client, conn.Stable, topic)
	if err != nil {
		return nil, err
	}
	for partition, offset := range starts {
		for offset < ends[partition] {
			records, next, err := conn.Fetch(ctx, client, partition, offset, true)
			if err == nil && next <= offset {
				// What is missing may close a letter, which would be replayed twice.
				err = fmt.Errorf("%v has nothing at offset %d, before its end; try again", partition, offset)
			}
			if err != nil {
				return nil, err
			}
			for _, r := range records {
				if l, err := decodeLetter(fromClient(r)); err == nil {
					all = append(all, l)
				} else if !errors.Is(err, errNoLetter) {
					return nil, err
				}
			}
			offset = next
		}
	}
	return all, nil
}

// WriteLetters adds letters, or the marks that close them, to a topic.
func WriteLetters(ctx context.Context, connection Connection, topic string, letters []letter.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	client, err := conn.Settings(connection).Dial(ctx, kgo.RecordDeliveryTimeout(conn.StartTimeout))
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	defer client.Close()
	records := make([]*kgo.Record, len(letters))
	for i, l := range letters {
		r, err := EncodeLetter(l.Dead())
		if err != nil {
			return err
		}
		records[i] = r.toClient()
		records[i].Topic = topic
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("kafka: writing to the dead letters in %q: %w", topic, err)
	}
	return nil
}
