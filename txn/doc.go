// Package txn adds transactional batches to a gale topology: input is cut into
// numbered batches that are processed side by side and committed strictly in
// order, so that each record affects the results exactly once.
//
//	t := gale.New("wordcount")
//	lines := txn.AddSpout(t, "lines", store, txn.FromSlice(text))
//	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
//	txn.AddCommitter(t, "count", words.ByKey(gale.StringKey), txn.PerAttempt(newCounter))
//	err := t.Run(ctx)
//
// Downstream of [AddSpout] there can be a [gale.BasicBolt], a [BatchBolt] and a
// [Committer]. Nobody anchors or acks. An error, a panic or a timeout replays the
// batch and all later open ones as new attempts, under the spout's [gale.Retry] policy.
//
// A BasicBolt's instance outlives the attempts, so what it emits must depend on
// its input alone. One that drops in a replay what it passed on before, as a
// filter of duplicates does, ends the run. Keep such memory in a BatchBolt, for
// one batch, or in the store's transaction.
//
// [Timed] gives a source event time, and [InLaneOf] lets a bolt take several sources.
//
// # Committing
//
// The recommended way is to write results in the [Store]'s own transaction,
// which also records the batch as done: see [InTransaction], and the packages
// connect/sqlite and connect/postgres.
//
// A committer that writes anywhere else may finish the same txid more than once,
// and must make that harmless: see [Value] and [UpdateOpaque].
package txn
