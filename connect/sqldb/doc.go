// Package sqldb writes a topology's results to SQLite or PostgreSQL, with the
// same code for both. Get a [DB] from connect/sqlite or connect/postgres; this
// package links neither driver.
//
// A DB is a [txn.Store]. What committers write to it commits in the transaction
// that records the batch as done, and so takes effect exactly once:
//
//	lines := txn.AddSpout(t, "lines", db, source)
//	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
//	txn.AddCommitter(t, "count", words.ByKey(gale.StringKey), sqldb.Upsert(db, "word_counts",
//		sqldb.Text("word", func(word string) string { return word }).Key(),
//		sqldb.Count[string]("count")))
//
// [Upsert], [Insert] and [DeadLetterCommitter] are ready committers, and
// [DB.InTransaction] runs a committer's own statements. [Sink] is for plain
// topologies, and writes each row at least once.
package sqldb
