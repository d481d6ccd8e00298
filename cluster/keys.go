package cluster

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
)

// Workers with different key functions would give one key two owners. No plan shows
// a function, so the receiver works each key out again and compares the partition.

// checkable is the key of a Kafka record whose tuples can be checked in that way.
var checkable = []byte{1}

// keepsKey reports whether a value has the same key after it has crossed. It may
// not, if the key is random or comes from what the codec leaves out.
func (e *edge) keepsKey(value any, encoded []byte) bool {
	crossed, err := e.codec.Decode(encoded)
	return err == nil && e.key(crossed) == e.key(value)
}

// keyCheck returns the check for the tuples of a record, or nil if there is none.
// Under Upgrade, what the topic held at the start is taken as it is.
func (c *crossing) keyCheck(r *kgo.Record, consumer *read.Consumer) func(edge int, value any) error {
	if !bytes.Equal(r.Key, checkable) || c.upgrade && r.Offset < consumer.EndAtOpen(conn.Partition{Topic: r.Topic, Number: r.Partition}) {
		return nil
	}
	return func(edge int, value any) error {
		e := &c.edges[edge]
		if e.key == nil {
			return nil
		}
		key := e.key(value)
		if key.Owner(c.partitions) == int(r.Partition) {
			return nil
		}
		for range 64 {
			if e.key(value) != key { // a random key that the sender happened to draw twice
				return nil
			}
		}
		return fmt.Errorf("cluster: workers have different key functions for the input of %q from %q: a tuple in the record %s/%d@%d belongs in partition %d here, so one key would have two owners; stop all workers and start them from one program, with Upgrade to take the tuples that wait as they are",
			e.To, e.From, r.Topic, r.Partition, r.Offset, key.Owner(c.partitions))
	}
}
