package txn_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// shelf is a source with one entry for each record.
type shelf struct {
	records   []int
	committed map[string]int
	rereading map[string]int
}

func (*shelf) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (s *shelf) Read(_ context.Context, _ string, from, limit int) (part txn.Part[int, int], err error) {
	part.End, part.Entries = min(from+limit, len(s.records)), map[string]int{}
	for i := from; i < part.End; i++ {
		part.Records, part.Entries[fmt.Sprint("r", i)] = append(part.Records, s.records[i]), s.records[i]
	}
	if part.End == len(s.records) {
		err = io.EOF
	}
	return part, err
}

func (s *shelf) Rereading(entries map[string]int) { s.rereading = entries }

func (s *shelf) Reread(ctx context.Context, _ string, from, to int) (txn.Part[int, int], error) {
	part, err := s.Read(ctx, "", from, to-from)
	if !maps.Equal(part.Entries, s.rereading) {
		err = txn.ErrChanged
	}
	return part, err
}

func (s *shelf) Committed(_ context.Context, name string, position int) error {
	s.committed[name] = position
	return nil
}

func TestEntriesAndChangedInput(t *testing.T) {
	for name, c := range map[string]struct {
		records []int
		opaque  []int64
	}{
		"unchanged":            {[]int{1, 2, 3, 4, 5, 6}, nil},
		"oldest batch changed": {[]int{1, 2, 30, 4, 5, 6}, []int64{2}},
		"later batch changed":  {[]int{1, 2, 3, 4, 50, 6}, nil},
	} {
		bubble(t, name, func(t *testing.T) {
			db, opaque := newDatabase(), new(list[int64])
			run := func(records []int, crash bool) (*shelf, error) {
				s, job := &shelf{records: records, committed: map[string]int{}}, newJob()
				in := txn.AddSpout(job, "in", db, txn.Partitioned(just(s)), txn.BatchSize(2))
				txn.AddCommitter(job, "copy", in.Global(), script{finish: func(ctx context.Context, b *scripted) error {
					if b.Opaque {
						opaque.add(b.TxID)
					}
					if crash && b.TxID == 2 {
						return gale.Permanent(errBoom)
					}
					return insert(ctx, b)
				}}.prepare)
				return s, runJob(t, job)
			}
			_, err := run(upTo(6), true)
			wantError(t, err, "boom")
			stored, err := os.ReadFile("testdata/metadata-v2.json")
			want(t, "error", err, nil)
			want(t, "metadata", string(stateOf(t, db).Open[0].Metadata), strings.TrimSpace(string(stored)))

			s, err := run(c.records, false)
			want(t, "error", err, nil)
			db.wantRows(t, sorted(c.records))
			want(t, "opaque batches", opaque.all(), c.opaque)
			positions := map[string]int{"": 6}
			for i, record := range c.records {
				positions[fmt.Sprint("r", i)] = record
			}
			want(t, "positions", s.committed, positions)
		})
	}
}
