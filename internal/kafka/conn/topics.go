package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// String is also the name under which a batch source's position is stored, so it must not change.
func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Number)) }

// Compare orders by topic, then by number.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(strings.Compare(p.Topic, q.Topic), cmp.Compare(p.Number, q.Number))
}

// ParsePartition undoes [Partition.String].
func ParsePartition(name string) (Partition, bool) {
	topic, number, _ := strings.Cut(name, "/")
	n, err := strconv.ParseUint(number, 10, 31)
	p := Partition{topic, int32(n)}
	return p, err == nil && topic != "" && p.String() == name
}

// Offsets has an offset for each of some partitions.
type Offsets map[Partition]int64

// Edge is an end of a partition's log.
type Edge int

const (
	Start  Edge = iota // the oldest offset that is kept
	Stable             // the end for a reader of committed data
	End
)

// ListOffsets returns an edge of every partition. With an error it still
// returns those that it got.
func ListOffsets(ctx context.Context, client *kgo.Client, edge Edge, topics ...string) (Offsets, error) {
	admin := kadm.NewClient(client)
	list := [...]func(context.Context, ...string) (kadm.ListedOffsets, error){
		Start: admin.ListStartOffsets, Stable: admin.ListCommittedOffsets, End: admin.ListEndOffsets,
	}[edge]
	listed, err := list(ctx, topics...)
	if shards := new(kadm.ShardErrors); errors.As(err, &shards) && len(shards.Errs) > 0 {
		err = shards.Errs[0].Err
	}
	offsets := Offsets{}
	listed.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			offsets[Partition{o.Topic, o.Partition}] = o.Offset
		} else if err == nil {
			err = fmt.Errorf("topic %q: %w", o.Topic, o.Err)
		}
	})
	return offsets, err
}

// Survey is the state of some topics at one time.
type Survey struct {
	Ends Offsets
	// IDs tell a topic from an earlier one of the same name. Brokers before 2.8 give none.
	IDs map[string]string
}

// CheckTopics makes sure that the topics exist and that their leaders answer.
func CheckTopics(ctx context.Context, client *kgo.Client, edge Edge, topics ...string) (Survey, error) {
	const newsTime = time.Second // for a topic that was just created to reach every broker
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	var last error
	for tries, start := 1, time.Now(); ; tries++ {
		found, err := Look(ctx, client, edge, topics...)
		switch {
		case err == nil:
			return found, nil
		case errors.Is(err, kerr.UnknownTopicOrPartition) && time.Since(start) > newsTime:
			return Survey{}, fmt.Errorf("%w; check its name, or create it", err)
		case IsMisconfigured(err):
			return Survey{}, fmt.Errorf("%w; check its name and the user's permissions", err)
		case last == nil || ctx.Err() == nil:
			last = err
		}
		if err := backoff.Sleep(ctx, backoff.Delay(tries, 50*time.Millisecond, 300*time.Millisecond)); errors.Is(err, context.Canceled) {
			return Survey{}, err // the run has ended for a reason of its own
		} else if err != nil {
			return Survey{}, fmt.Errorf("the leaders of %q do not answer: %w; check that this machine can reach the addresses that the brokers advertise", topics, last)
		}
	}
}

// Look is one try of [CheckTopics].
func Look(ctx context.Context, client *kgo.Client, edge Edge, topics ...string) (s Survey, err error) {
	details, err := kadm.NewClient(client).Metadata(ctx, topics...)
	if err != nil {
		return s, fmt.Errorf("looking up %q: %w", topics, err)
	}
	s.IDs = map[string]string{}
	for _, topic := range topics {
		detail, listed := details.Topics[topic]
		switch {
		case !listed || errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			return s, missingTopic(topic)
		case detail.Err != nil:
			return s, fmt.Errorf("topic %q: %w", topic, detail.Err)
		case detail.ID != kadm.TopicID{}:
			s.IDs[topic] = detail.ID.String()
		}
	}
	s.Ends, err = ListOffsets(ctx, client, edge, topics...)
	return s, err
}

type missingTopic string

func (t missingTopic) Error() string { return fmt.Sprintf("topic %q does not exist", string(t)) }
func (missingTopic) Unwrap() error   { return kerr.UnknownTopicOrPartition }
