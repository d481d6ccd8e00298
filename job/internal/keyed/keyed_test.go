package keyed

import (
	"fmt"
	"os"
	"testing"

	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/tally"
)

var schema = record.NewSchema(record.Field{Name: "name", Type: record.Text}, record.Field{Name: "count", Type: record.Int}, record.Field{Name: "amount", Type: record.Decimal})

func row(name string, count int64, amount string) record.Record {
	return record.Record{Row: &record.Row{
		Values: []record.Value{record.OfText(name), record.OfInt(count), {Type: record.Decimal, Text: amount}},
		Origin: record.Origin{Name: "topic", Partition: 2, Position: 7, Kafka: true},
	}}
}

func everyMeasure() *Plan {
	p := &Plan{Count: true, Keys: Keys{Plan: tally.Plan{Keys: schema.Fields[:2]}}}
	for _, f := range schema.Fields[1:] {
		for _, op := range []Op{Sum, Min, Max, Avg, First, Last, Distinct, ApproxDistinct, Percentile} {
			p.Measures = append(p.Measures, Measure{op, f, 50})
		}
	}
	return p
}

var rows = []record.Record{row(`a,\`, 3, "1.50"), row("b", -8, "1.5"), row("c", 3, "20.25")}

const results = `[a,\ 3 3 -2 -8 3 -0.666667 3 3 2 2 3 23.25 1.5 20.25 7.75 1.50 20.25 2 2 1.498] <nil>`

func TestMeasuresDoNotDependOnOrderOrMerges(t *testing.T) {
	p := everyMeasure()
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		for cut := range 4 {
			var parts [2]Sums
			for i, r := range order {
				p.add(&parts[min(i/max(cut, 1), 1)], rows[r], event.Stamp{Offset: int64(r)})
			}
			p.merge(&parts[cut%2], &parts[1-cut%2])
			if got := fmt.Sprint(p.appendResult(nil, p.Keys.Of(rows[0]), &parts[cut%2])); got != results {
				t.Fatalf("in the order %v:\ngot  %s\nwant %s", order, got, results)
			}
		}
	}
}

type fixture struct {
	Key  string
	Sums Sums
	Held Held
}

func TestValuesOfVersion1(t *testing.T) {
	encoded, err := os.ReadFile("testdata/values-v1.cbor")
	var stored fixture
	if err == nil {
		err = decoding.Unmarshal(encoded, &stored)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(everyMeasure().appendResult(nil, stored.Key, &stored.Sums)); got != results {
		t.Errorf("got  %s\nwant %s", got, results)
	}
	if got := NewPacker(schema).Unpack(stored.Held); fmt.Sprint(got.Values, got.Origin) != `[a,\ 3 1.50] topic/2@7` {
		t.Errorf("the record is %v", *got.Row)
	}
}
