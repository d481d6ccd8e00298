package work

import (
	"context"
	"io"
	"unsafe"

	"github.com/gale/gale/txn"
)

// Generate returns a source of record(0) to record(n-1), which are made as they are read.
func Generate[T any](n int64, record func(int64) T) txn.Source[T] {
	return txn.Partitioned(Instance(generator[T]{n, record}))
}

type generator[T any] struct {
	n      int64
	record func(int64) T
}

func (generator[T]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (g generator[T]) Read(ctx context.Context, _ string, from int64, limit int) (txn.Part[T, int64], error) {
	part, err := g.Reread(ctx, "", from, min(from+int64(limit), g.n))
	if part.End == g.n {
		err = io.EOF
	}
	return part, err
}

func (g generator[T]) Reread(_ context.Context, _ string, from, to int64) (txn.Part[T, int64], error) {
	records := make([]T, to-from)
	for i := range records {
		records[i] = g.record(from + int64(i))
	}
	return txn.Part[T, int64]{Records: records, End: to, Bytes: len(records) * int(unsafe.Sizeof(*new(T)))}, nil
}
