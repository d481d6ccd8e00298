package read

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
)

const positionVersion = 2

// Position is what a [txn.Store] keeps for a partition. The zero value is the beginning.
type Position struct {
	Version int   `json:"version"`
	Offset  int64 `json:"offset"` // the next to read
	// First is where reading began, which a replay of the first batch needs.
	First int64 `json:"first"`
	// Records counts those kept or rejected since First, so that a replay can tell that some have gone.
	Records int64  `json:"records"`
	TopicID string `json:"topic_id,omitempty"`
	// Epoch is the leader epoch at Offset, or -1. Version 1 has none.
	Epoch int32 `json:"leader_epoch,omitempty"`
}

func (p Position) place() kgo.EpochOffset {
	if p.Version < 2 {
		return unchecked(p.Offset)
	}
	return kgo.EpochOffset{Epoch: p.Epoch, Offset: p.Offset}
}

// unchecked is an offset without the leader epoch that shows whether the log below it has changed.
func unchecked(offset int64) kgo.EpochOffset { return kgo.EpochOffset{Epoch: -1, Offset: offset} }

// places has an offset and its leader epoch for each of some partitions.
type places map[conn.Partition]kgo.EpochOffset

// UnmarshalJSON names a newer version, whatever fields that has.
func (p *Position) UnmarshalJSON(data []byte) error {
	type fields Position
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode((*fields)(p)) // it goes on after a field that does not fit
	if p.Version > positionVersion {
		return fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale", p.Version, positionVersion)
	}
	return err
}

func locate(name string, position Position) (conn.Partition, error) {
	partition, ok := conn.ParsePartition(name)
	if !ok || position != (Position{}) && (position.Version < 1 || min(position.Offset, position.First, position.Records) < 0) {
		return partition, fmt.Errorf("kafka: the stored position of %q is damaged or another source's; restore it, or give the spout a new name", name)
	}
	return partition, nil
}
