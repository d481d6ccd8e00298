package relay

import (
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	kafkatxn "github.com/gale/gale/internal/kafka/txn"
	"github.com/gale/gale/outbox"
)

const metaVersion = 1

// meta is what a record has beside its key and its value. It is stored as CBOR, unless there is nothing.
type meta struct {
	Version   int      `cbor:"0,keyasint"`
	Partition *int32   `cbor:"1,keyasint,omitempty"`
	Time      *int64   `cbor:"2,keyasint,omitempty"` // in milliseconds since 1970
	Headers   []header `cbor:"3,keyasint,omitempty"`
}

type header struct {
	_          struct{} `cbor:",toarray"`
	Key, Value []byte
}

// EffectOf returns the stored form of a record, which shares its key and its value.
func EffectOf(r *kgo.Record) outbox.Effect {
	e, placed := outbox.Effect{Key: r.Key, Value: r.Value}, r.Context == kafkatxn.Placed
	if !placed && r.Timestamp.IsZero() && len(r.Headers) == 0 {
		return e
	}
	m := meta{Version: metaVersion}
	if placed {
		m.Partition = new(r.Partition)
	}
	if !r.Timestamp.IsZero() {
		m.Time = new(r.Timestamp.UnixMilli())
	}
	for _, h := range r.Headers {
		m.Headers = append(m.Headers, header{Key: []byte(h.Key), Value: h.Value})
	}
	e.Meta, _ = cbor.Marshal(m) // of numbers and bytes
	return e
}

func fill(r *kgo.Record, e *outbox.Effect) error {
	if r.Key, r.Value = e.Key, e.Value; e.Meta == nil {
		return nil
	}
	var m meta
	if err := cbor.Unmarshal(e.Meta, &m); m.Version > metaVersion {
		return fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale", m.Version, metaVersion)
	} else if err != nil {
		return fmt.Errorf("%w; restore the store from a backup", err)
	}
	if m.Partition != nil {
		r.Context, r.Partition = kafkatxn.Placed, *m.Partition
	}
	if m.Time != nil {
		r.Timestamp = time.UnixMilli(*m.Time)
	}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
	}
	return nil
}
