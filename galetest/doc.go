// Package galetest tests spouts and bolts on the real engine.
//
// A [Feed] is a spout that records what became of each value, [Collect] keeps
// what a stream carries, and [Inject] makes a bolt fail. [Run] and [Start] run
// the topology, and fail the test, naming the bolt, if one acks a tuple twice,
// emits after the ack, or never acks.
//
// Inside [testing/synctest.Test] time is fake, so timeouts, backoff and ticks
// cost nothing. Components that do I/O run outside it, in real time, with the
// same calls.
//
// [TestSpout], [TestSource] and [TestStore] check that a spout, a batch source
// or a store of your own keeps gale's guarantees.
package galetest
