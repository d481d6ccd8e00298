// Package outbox gives a transactional topology effects outside its store. They are
// written in the batch's transaction, and a relay delivers them after the commit, in
// order for each key. A receiver that is down holds up nothing else until the
// backlog is at its [Limit].
//
//	txn.AddCommitter(t, "notify", alerts.Global(), outbox.Func(Alert.Page, notify))
//
// [Func] delivers to a function, package connect/webhook to a URL, and kafka.Outbox to
// a topic. [Committer] and [Open] are for destinations of your own.
//
// An effect that the receiver refuses for good goes to [txn.DeadLetters] of the bolt, in
// a later batch. Effects get nothing from a provisional batch: see [txn.Final].
//
// The outbox belongs to the bolt's name. It outlasts a stop, a crash and a reset.
package outbox
