package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

// unsettling is a store whose relay dies between Kafka's commit and the deletion.
type unsettling struct{ txn.OutboxStore }

var errDied = errors.New("died")

func (unsettling) Settle(context.Context, txn.Claim, string, []txn.ParcelChange) error {
	return errDied
}

type origins struct{ causes *[]string }

func (o origins) Execute(_ context.Context, l gale.DeadLetter, _ *gale.Emitter[gale.None]) error {
	*o.causes = append(*o.causes, l.Cause.Error())
	return nil
}

func (origins) FinishBatch(context.Context, *gale.Emitter[gale.None]) error { return nil }

func TestStoreKeepsOutboxes(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		store := kafka.NewStore(at(c), kafkatest.Name("state"))
		defer store.Close()
		galetest.TestOutboxStore(t, store)
	})
}

func TestOutboxWritesExactlyOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, store, when := c.Topic(1, "max.message.bytes", "20000"), txn.NewMemoryStore(), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
		var letters []string
		run := func(store txn.Store, n int) error {
			top := gale.New("t", gale.Logger(slog.New(slog.NewTextHandler(t.Output(), nil))))
			numbers := txn.AddSpout(top, "numbers", store, txn.FromSlice(span(0, n)))
			sent := txn.AddCommitter(top, "send", numbers.Global(), kafka.Outbox(at(c), topic, func(n int) (r kafka.Record, err error) {
				switch r.Value = []byte(strconv.Itoa(n)); n {
				case 0:
					r.Key, r.Time, r.Headers = []byte{}, when, []kafka.Header{{Key: "h", Value: []byte("v")}}
				case 900:
					for range 4000 {
						r.Key = append(r.Key, rand.Text()...)
					}
				case 901:
					err = kafka.ErrSkip
				}
				return r, err
			}))
			txn.AddCommitter(top, "letters", txn.DeadLetters.Of(sent).Global(), txn.PerAttempt(func(txn.Attempt) origins { return origins{&letters} }))
			return top.Run(t.Context())
		}
		if err := run(unsettling{store.(txn.OutboxStore)}, 500); !errors.Is(err, errDied) || len(c.Records(topic)) == 0 {
			t.Fatalf("got %v", err)
		}
		must(t, run(store, 1000))
		records := c.Records(topic)
		var got []int
		for _, r := range records {
			n, _ := strconv.Atoi(string(r.Value))
			got = append(got, n)
		}
		if !slices.Equal(got, append(span(0, 900), span(902, 1000)...)) {
			t.Errorf("got %v", got)
		}
		if r := records[0]; r.Key == nil || records[1].Key != nil || !r.Timestamp.Equal(when) || fmt.Sprintf("%s", r.Headers) != "[{h v}]" {
			t.Errorf("the first record is %+v", r)
		}
		if len(letters) != 1 || !strings.Contains(letters[0], "too large") {
			t.Errorf("got the letters %q", letters)
		}
	})
}
