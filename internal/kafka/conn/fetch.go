package conn

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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
