package txn

import "errors"

// ErrIsolate matches an error marked by [Isolate].
var ErrIsolate = errors.New("some record of the batch is at fault")

// Isolate marks the error of an Execute, a FinishBatch or a [Tx.Commit] that
// failed because of some value, and cannot say which record had it. That counts
// as no failure: the batch is replayed at once with [Attempt].Singly set, so that
// the record can be found and given to [Reject]. In an attempt that is already
// Singly it ends the run. Isolate(nil) is nil.
func Isolate(err error) error {
	if err == nil {
		return nil
	}
	return isolated{err}
}

type isolated struct{ error }

func (e isolated) Unwrap() error      { return e.error }
func (isolated) Is(target error) bool { return target == ErrIsolate }
