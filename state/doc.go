// Package state gives a bolt a memory for each key, and timers, both committed
// in the batch's own transaction. Results depend only on the input: not on batch
// size, parallelism, retries, kills or the number of runs. A restart reads only what it needs.
//
// [Add] adds a [Func] to a topology. Write your own, or take one from the
// packages window, join and dedupe, which use nothing but this package's API.
package state
