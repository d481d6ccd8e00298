// Package write writes records to Kafka, and says of each failure whether
// it is an outage or the record's own fault.
package write

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
)

// MaxRecords and [conn.MaxLimit] bound what waits for the broker. Beyond them, Send waits.
const MaxRecords = 1 << 16

// Config says where to write.
type Config struct {
	Connection conn.Settings
	Topic      string
	// MessageTimeout is the engine's, or 0. A write is given up well within it.
	MessageTimeout time.Duration
	// SetOutage, if set, is told when the broker stops confirming, and with nil when that is over.
	SetOutage func(error)
	// Letters says that the records are dead letters, which are cut to fit the topic.
	Letters bool
	// Options are added to the client's, and override them.
	Options []kgo.Opt
}

// Producer writes to one topic. Its methods are safe for concurrent use.
type Producer struct {
	Limit conn.Limit // the topic's, at Open

	config Config
	client *kgo.Client
	// alone sends one record at a time, to find out which of a refused batch was at fault.
	alone     *kgo.Client
	aloneTurn sync.Mutex

	// confirmed counts the records that got an answer, even a refusal.
	sent, settled, confirmed atomic.Int64
	failure                  atomic.Pointer[error] // the last outage since watch looked
	stale                    atomic.Bool           // the topic may have been created anew
	stopWatching             func()
}

// Open connects and checks the topic.
func Open(ctx context.Context, config Config) (*Producer, error) {
	limit, err := check(ctx, config)
	if err != nil {
		return nil, err
	}
	if config.MessageTimeout <= 0 {
		config.MessageTimeout = 30 * time.Second
	}
	options := append([]kgo.Opt{
		kgo.DefaultProduceTopic(config.Topic), kgo.RequiredAcks(kgo.AllISRAcks()),
		// Keys are hashed with murmur2, as the Java client does.
		kgo.RecordPartitioner(kgo.UniformBytesPartitioner(64<<10, true, true, nil)),
		kgo.ProducerBatchMaxBytes(int32(limit)), kgo.ProducerLinger(0),
		kgo.MaxBufferedRecords(MaxRecords), kgo.MaxBufferedBytes(conn.MaxLimit),
		// The engine replays what is given up, so the client must not keep it too.
		kgo.RecordDeliveryTimeout(max(config.MessageTimeout/2, time.Second)), kgo.AllowIdempotentProduceCancellation(),
	}, config.Options...)
	p := &Producer{Limit: limit, config: config, stopWatching: func() {}}
	if p.client, err = config.Connection.Client(options...); err != nil {
		return nil, err
	}
	if p.alone, err = config.Connection.Client(append(options, conn.Unlimited()...)...); err != nil {
		p.client.Close()
		return nil, err
	}
	if config.SetOutage != nil {
		stop, stopped := make(chan struct{}), make(chan struct{})
		p.stopWatching = func() { close(stop); <-stopped }
		go func() {
			defer close(stopped)
			p.watch(stop)
		}()
	}
	return p, nil
}

func check(ctx context.Context, config Config) (conn.Limit, error) {
	if config.Topic == "" {
		return 0, errors.New("no topic; name the one to write to")
	}
	client, err := config.Connection.Admin(ctx)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	return conn.LimitOf(ctx, client, config.Topic)
}

// Send writes a record and calls done, once, on any goroutine: with nil when all
// replicas in sync have it, with a [gale.Permanent] error if Kafka will never take
// it, and otherwise with a [gale.Outage], in which case it may have been written.
// done must not block.
func (p *Producer) Send(ctx context.Context, record *kgo.Record, done func(error)) {
	if p.stale.Load() && p.stale.Swap(false) {
		// The clients would hold on to the old topic's id for ever.
		p.client.PurgeTopicsFromClient(p.config.Topic)
		p.alone.PurgeTopicsFromClient(p.config.Topic)
	}
	p.sent.Add(1)
	p.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		if !conn.IsRefusal(err) {
			p.settle(err, done)
			return
		}
		go func() {
			p.aloneTurn.Lock()
			defer p.aloneTurn.Unlock()
			err := p.alone.ProduceSync(ctx, record).FirstErr()
			for p.config.Letters && conn.IsTooLarge(err) && p.Limit.Cut(record) {
				err = p.alone.ProduceSync(ctx, record).FirstErr()
			}
			p.settle(err, done)
		}()
	})
}

func (p *Producer) settle(err error, done func(error)) {
	defer p.settled.Add(1)
	switch topic := p.config.Topic; {
	case err == nil:
		p.confirmed.Add(1)
		done(nil)
	case conn.IsRefusal(err):
		p.confirmed.Add(1)
		done(gale.Permanent(conn.ExplainRefusal(topic, err)))
	default:
		// Even a lost permission is no fault of the record, which must not become a dead letter.
		outage := gale.Outage(fmt.Errorf("kafka: writing to topic %q at %v: %w", topic, p.config.Connection, err))
		p.failure.Store(&outage)
		if errors.Is(err, kerr.UnknownTopicID) {
			p.stale.Store(true)
		}
		done(outage)
	}
}

// watch reports an outage while records wait or fail and none is confirmed. It does so
// before they time out, which then uses up none of their attempts.
func (p *Producer) watch(stop <-chan struct{}) {
	interval := min(max(p.config.MessageTimeout/4, 10*time.Millisecond), 2*time.Second)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var confirmed int64
	for waited, down := false, false; ; {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		now, waiting := p.confirmed.Load(), p.sent.Load() > p.settled.Load()
		switch failure := p.failure.Swap(nil); {
		case failure != nil && now == confirmed:
			down = true
			p.config.SetOutage(*failure)
		case !down && waited && now == confirmed:
			down = true
			p.config.SetOutage(fmt.Errorf("kafka: %v confirms no writes to topic %q", p.config.Connection, p.config.Topic))
		case down && now != confirmed:
			down = false
			p.config.SetOutage(nil)
		}
		waited, confirmed = waiting, now
	}
}

// Flush waits until every record is settled, or ctx ends.
func (p *Producer) Flush(ctx context.Context) {
	for p.sent.Load() > p.settled.Load() && backoff.Sleep(ctx, time.Millisecond) == nil {
	}
}

// Close fails what is not confirmed yet, and returns after the last call to a done function.
func (p *Producer) Close() {
	p.stopWatching()
	p.client.Close()
	p.alone.Close()
	p.Flush(context.Background())
}
