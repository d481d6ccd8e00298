// Package file reads and writes files of records: lines, JSON Lines, CSV and TSV.
//
// A [Format] says what a record is. [Spout] and [Sink] read and write at least
// once; [Source] and [Committer] do so exactly once, with package txn.
//
//	lines := gale.AddSpout(t, "lines",
//		file.Spout([]string{"/var/log/app/*.log"}, file.Lines(), file.Follow(), file.Positions("app.positions")),
//		gale.DeadLetters(file.DeadLetterHandler("dead.jsonl")))
//
// Files are known by their content, so a position survives rotation by renaming,
// by copying and truncating, and by compression. Data that is really gone is
// reported with [gale.Task.ReportError].
//
// The manual, with the limits, is docs/files.md.
package file
