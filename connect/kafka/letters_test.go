package kafka_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/internal/test/kafkatest"
)

func letterFixture(t *testing.T, version int) string {
	fixture, err := os.ReadFile(fmt.Sprintf("testdata/letter-v%d.txt", version))
	must(t, err)
	return strings.ReplaceAll(string(fixture), "\r\n", "\n")
}

func TestLetterFormat(t *testing.T) {
	r, err := kafka.EncodeLetter(letter.Letter{
		ID: "abcdefgh2345", Time: time.Date(2026, 1, 31, 9, 5, 0, 0, time.UTC), Topology: "sales", Replay: []byte(`{"entry":"orders"}`),
		Component: "orders", Stream: "default", Origin: "orders/3@41", Cause: "no such customer", Attempts: 6,
		Value: kafka.Record{Key: []byte("k"), Value: []byte("v"), Time: time.Unix(1, 0), Headers: []kafka.Header{{"gale-cause", []byte("older")}, {"trace", []byte("7")}}},
	}.Dead())
	must(t, err)
	var got strings.Builder
	for _, h := range append(r.Headers, kafka.Header{Key: "key", Value: r.Key}, kafka.Header{Key: "value", Value: r.Value}) {
		fmt.Fprintf(&got, "%s: %s\n", h.Key, h.Value)
	}
	if got.String() != letterFixture(t, 2) || !r.Time.IsZero() {
		t.Errorf("got the time %v and\n%s", r.Time, &got)
	}

	for want, value := range map[string]any{"bytes a": "a", "bytes \xff": []byte{0xff}, `json {"N":1}`: struct{ N int }{1}, "text NaN": math.NaN()} {
		r, _ := kafka.EncodeLetter(gale.DeadLetter{Value: value})
		if got := fmt.Sprintf("%s %s", r.Headers[len(r.Headers)-1].Value, r.Value); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLettersOfBothVersionsAreListedAndClosed(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topic := c.Topic(2)
	c.Produce(&kgo.Record{Topic: topic, Value: []byte("no letter")})
	for version := 1; version <= 2; version++ {
		r := &kgo.Record{Topic: topic, Partition: int32(version - 1), Value: []byte("v"), Timestamp: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
		for line := range strings.Lines(letterFixture(t, version)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		c.Produce(r)
	}
	want := []string{"true orders/3@41 v ", `false orders/3@41 v {"entry":"orders"}`}
	for closed := range 3 {
		var got []string
		var closings []letter.Letter
		must(t, kafka.ReadLetters(t.Context(), at(c), topic, func(l letter.Letter) {
			got, closings = append(got, fmt.Sprintf("%v %s %s %s", l.Old, l.Origin, l.Value, l.Replay)), append(closings, l.Closing())
		}))
		if !slices.Equal(got, want[closed:]) {
			t.Fatalf("with %d closed, the letters are %q", closed, got)
		}
		must(t, kafka.WriteLetters(t.Context(), at(c), topic, closings[:min(len(closings), 1)]))
	}
}
