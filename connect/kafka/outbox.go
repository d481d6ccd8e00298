package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/relay"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

// Outbox returns a committer, for [txn.AddCommitter], that writes values to a topic exactly once,
// for readers of committed records. Unlike [Committer] it works with a store in a database:
// records go into its outbox with the batch, and to the topic, in order, after the commit.
//
// How far it has come is in a [Store] of its own, whose topic is this one's name and ".outbox".
// A value that encode or the broker refuses goes to [txn.DeadLetters].
func Outbox[T any](connection Connection, topic string, encode func(T) (Record, error), options ...outbox.Option) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	effectOf := func(value T) (outbox.Effect, error) {
		r, err := encode(value)
		if errors.Is(err, ErrSkip) {
			err = outbox.ErrSkip
		}
		if err != nil || r.Time.IsZero() && len(r.Headers) == 0 {
			return outbox.Effect{Key: r.Key, Value: r.Value}, err
		}
		var record kgo.Record
		r.fill(&record)
		return relay.EffectOf(&record), nil
	}
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		if err := errors.Join(need(topic != "", "no topic; name the one to write to"), need(encode != nil, noEncoder)); err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		to, _, err := relay.Destination(task, relay.Config{Connection: conn.Settings(connection), Topic: topic, Letters: isLetter[T]()})
		if err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		return outbox.Committer(task, txn.Result{Kind: "topic", Name: topic}, to, effectOf, options...)
	}
}
