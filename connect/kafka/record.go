package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/exactjson"
)

// Record is a Kafka record. The bytes of one that was read may be kept but not
// changed; they share memory with the records around it.
type Record struct {
	// Key picks the partition when writing. Records with a nil key are spread evenly.
	Key []byte
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
	// Time is the present if it is zero when writing.
	Time time.Time

	// Topic, Partition and Offset say where the record was read. Writing ignores them.
	Topic     string
	Partition int32
	Offset    int64
}

// Place returns where it was read, as in "clicks/3@1200".
func (r Record) Place() string { return origin(r.Topic, r.Partition, r.Offset) }

// Header is one of a record's headers. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// ErrSkip is returned by a decoder or an encoder to drop a record. It counts as finished.
var ErrSkip = errors.New("kafka: skip this record")

// Raw is the decoder and the encoder that changes nothing.
func Raw(r Record) (Record, error) { return r, nil }

// Text decodes a record as its value, byte for byte. It skips tombstones.
func Text(r Record) (string, error) {
	if r.Value == nil {
		return "", ErrSkip
	}
	return string(r.Value), nil
}

// JSON decodes a record's value with encoding/json. It skips tombstones. A
// number that goes into an interface is a [json.Number], so no digit is lost.
// Text that is not UTF-8 is refused, and so is a bare null.
func JSON[T any](r Record) (value T, err error) {
	if r.Value == nil {
		return value, ErrSkip
	}
	return exactjson.Decode[T](string(r.Value))
}

// EncodeJSON returns an encoder that writes values with encoding/json, under the
// keys that key gives. With a nil function the records have no keys.
func EncodeJSON[T any](key func(T) string) func(T) (Record, error) {
	return func(value T) (r Record, err error) {
		if key != nil {
			r.Key = []byte(key(value))
		}
		r.Value, err = json.Marshal(value)
		return r, err
	}
}

func fromClient(r *kgo.Record) Record {
	return Record{r.Key, r.Value, headersOf(r), r.Timestamp, r.Topic, r.Partition, r.Offset}
}

func headersOf(r *kgo.Record) (headers []Header) {
	if len(r.Headers) > 0 {
		headers = make([]Header, len(r.Headers))
		for i, header := range r.Headers {
			headers[i] = Header(header)
		}
	}
	return headers
}

func (r Record) toClient() *kgo.Record {
	record := new(kgo.Record)
	r.fill(record)
	return record
}

func (r Record) fill(record *kgo.Record) {
	record.Key, record.Value, record.Timestamp = r.Key, r.Value, r.Time
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(header))
	}
}

func origin(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d@%d", topic, partition, offset)
}

func undecodable(r *kgo.Record, err error) error {
	return fmt.Errorf("kafka: cannot decode %s: %w", origin(r.Topic, r.Partition, r.Offset), err)
}
