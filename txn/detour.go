package txn

import (
	"github.com/gale/gale/internal/txnrun"
)

// Detour returns a source with one partition more, whose input comes from detour,
// a source with a single partition. So records from elsewhere, such as dead letters
// that are tried again, commit in the spout's own lane, which is the only one that a
// file or Redis takes results from.
//
// A run reads one of the two: detour if taken is set, and otherwise source. Either
// way it first finishes the batches that an earlier run left open. A run that takes
// the detour opens source only if one of those needs it.
func Detour[T any](source Source[T], partition string, detour Source[T], taken bool) Source[T] {
	source.run = txnrun.Detour(source.run, partition, detour.run, taken)
	return source
}

// Reads reports whether the batch has a stretch of a partition.
func (b OpenBatch) Reads(partition string) bool { return txnrun.OpenBatch(b).Reads(partition) }
