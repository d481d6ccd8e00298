package galetest

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

type tapePosition struct {
	Next int
	Time int64
}

// tapeReader is correct unless it is given a flaw.
type tapeReader struct {
	records *atomic.Int64
	atStart int
	flaw    string
	finite  bool
	highest int
}

func (*tapeReader) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (r *tapeReader) Read(_ context.Context, _ string, from tapePosition, limit int) (part txn.Part[int, tapePosition], err error) {
	records := int(r.records.Load())
	switch r.flaw {
	case "cannot go back":
		from.Next = max(from.Next, r.highest)
	case "starts over":
		from.Next = min(from.Next, r.highest)
	case "misses new records":
		records = r.atStart
	case "invents a record":
		records++
	case "stores the time":
		time.Sleep(time.Millisecond)
		part.End.Time = time.Now().UnixNano()
	}
	part.End.Next = min(from.Next+limit, records)
	for record := from.Next; record < part.End.Next; record++ {
		part.Records = append(part.Records, record)
	}
	if r.highest = part.End.Next; part.End.Next == records && (r.finite && r.flaw != "never ends" || r.flaw == "ends") {
		err = io.EOF
	}
	return part, err
}

func (r *tapeReader) Reread(ctx context.Context, _ string, from, to tapePosition) (txn.Part[int, tapePosition], error) {
	limit := to.Next - from.Next
	if r.flaw == "rereads other records" {
		from.Next++
	}
	return r.Read(ctx, "", from, limit)
}

func tapeFixture(flaw string, finite, opaque bool) SourceFixture[int] {
	records := new(atomic.Int64)
	return SourceFixture[int]{
		Load:   func(_ *testing.T, n int) string { records.Store(int64(n)); return "" },
		Append: func(*testing.T, string, int) { records.Add(1) },
		Record: func(record int) int { return record },
		Finite: finite,
		Source: func(*testing.T, string) txn.Source[int] {
			prepare := func(gale.Task) (*tapeReader, error) {
				return &tapeReader{records: records, atStart: int(records.Load()), flaw: flaw, finite: finite}, nil
			}
			if opaque {
				return txn.Opaque(prepare)
			}
			return txn.Partitioned(prepare)
		},
	}
}

func TestSliceSourceConforms(t *testing.T) {
	var records []int
	TestSource(t, SourceFixture[int]{
		Load: func(_ *testing.T, n int) string {
			records = make([]int, n)
			for i := range records {
				records[i] = i
			}
			return ""
		},
		Append: func(_ *testing.T, _ string, record int) { records = append(records, record) },
		Source: func(*testing.T, string) txn.Source[int] { return txn.FromSlice(records) },
		Record: func(record int) int { return record },
		Finite: true,
	})
}

func TestSourceSuitePassesEndlessSources(t *testing.T) {
	for _, check := range sourceChecks {
		for _, opaque := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				if err := trySource(t, tapeFixture("", false, opaque), check.run); err != nil {
					t.Errorf("%s, opaque %v: %v", check.name, opaque, err)
				}
			})
		}
	}
}

func TestSourceSuiteFindsFlaws(t *testing.T) {
	for _, c := range []struct {
		flaw           string
		finite, opaque bool
		check          func(*sourceTrial)
		complaint      string
	}{
		{"starts over", true, true, sourceDeliversOnce, "more than once"},
		{"misses new records", false, false, sourceDeliversOnce, "never committed"},
		{"invents a record", true, false, sourceDeliversOnce, "not in the input"},
		{"never ends", true, false, sourceDeliversOnce, "did not end"},
		{"ends", false, false, sourceIdles, "ended by itself"},
		{"cannot go back", true, true, sourceReplaysFailures, "never committed"},
		{"rereads other records", true, false, sourceRestarts, "make replays identical"},
		{"stores the time", true, false, sourceIdles, "wrote a batch"},
		{"stores the time", false, false, sourceIdles, "batches keep coming"},
	} {
		synctest.Test(t, func(t *testing.T) {
			if err := trySource(t, tapeFixture(c.flaw, c.finite, c.opaque), c.check); err == nil || !strings.Contains(err.Error(), c.complaint) {
				t.Errorf("a source that %s: got %v, want %q", c.flaw, err, c.complaint)
			}
		})
	}
}
