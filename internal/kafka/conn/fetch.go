package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale/internal/backoff"
)

// Fetch makes one request to a partition's leader, and returns the records, markers
// included, and the offset to go on from. With committed it leaves out open and aborted transactions.
func Fetch(ctx context.Context, client *kgo.Client, partition Partition, offset int64, committed bool) (records []*kgo.Record, next int64, err error) {
	metadata, err := kadm.NewClient(client).Metadata(ctx, partition.Topic)
	if err != nil {
		return nil, 0, err
	}
	detail := metadata.Topics[partition.Topic]
	place, ok := detail.Partitions[partition.Number]
	if !ok || place.Leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}

	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition.Number, offset, 1<<20
	topic := kmsg.NewFetchRequestTopic()
	topic.Topic, topic.TopicID, topic.Partitions = partition.Topic, detail.ID, []kmsg.FetchRequestTopicPartition{wanted}
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{topic}
	isolation := kgo.ReadUncommitted()
	if committed {
		request.IsolationLevel, isolation = 1, kgo.ReadCommitted()
	}
	response, err := request.RequestWith(ctx, client.Broker(int(place.Leader)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, errors.New("the broker did not answer for the partition")
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: isolation, Topic: partition.Topic, Partition: partition.Number,
	}, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}

// Scan calls f with each record of a small topic that has one partition and no transactions.
func Scan(ctx context.Context, client *kgo.Client, topic string, f func(*kgo.Record) error) error {
	partition := Partition{Topic: topic}
	survey, err := CheckTopics(ctx, client, End, topic)
	if err != nil {
		return err
	}
	starts, err := ListOffsets(ctx, client, Start, topic)
	for at := starts[partition]; err == nil && at < survey.Ends[partition]; {
		records, next, fetchErr := Fetch(ctx, client, partition, at, false)
		if IsMisconfigured(fetchErr) || errors.Is(fetchErr, kerr.OffsetOutOfRange) {
			return fmt.Errorf("reading topic %q: %w", topic, fetchErr)
		}
		for _, r := range records {
			if err := f(r); err != nil {
				return fmt.Errorf("the record %v@%d cannot be read: %w", partition, r.Offset, err)
			}
		}
		if next <= at && backoff.Sleep(ctx, 50*time.Millisecond) != nil {
			return fmt.Errorf("reading topic %q: %w", topic, cmp.Or(fetchErr, ctx.Err()))
		}
		at = max(at, next)
	}
	return err
}

// EndOfEpoch returns the offset at which a partition's log goes on under a later
// leader than that of an epoch, or ends. It is negative if the leader cannot say.
func EndOfEpoch(ctx context.Context, client *kgo.Client, partition Partition, epoch int32) (int64, error) {
	var request kadm.OffsetForLeaderEpochRequest
	request.Add(partition.Topic, partition.Number, epoch)
	ends, err := kadm.NewClient(client).OffsetForLeaderEpoch(ctx, request)
	end, ok := ends[partition.Topic][partition.Number]
	if err == nil && !ok {
		err = kerr.LeaderNotAvailable
	}
	return end.EndOffset, cmp.Or(err, end.Err)
}
