// Package gale runs stream-processing topologies inside a Go program, with
// Apache Storm's model and guarantee: spouts emit messages, bolts process them,
// and each message's tree of tuples is tracked until it is acked or failed.
//
// # Building a topology
//
// [AddSpout], [AddBasicBolt] and [AddBolt] add a component and return its typed
// [Stream]. A grouping, such as [Stream.Shuffle] or [Stream.ByKey], turns a
// stream into the next bolt's [Input]. [Topology.Run] runs it all.
//
//	t := gale.New("wordcount")
//	lines := gale.AddSpout(t, "lines", gale.FromSeq(strings.Lines(text)))
//	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(split))
//	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), newCounter, gale.Parallelism(4))
//	err := t.Run(ctx)
//
// # Tasks
//
// A component runs as one or more tasks. Each gets its own instance from the
// component's prepare function, and the engine calls that instance from one
// goroutine at a time, so it needs no locks. An instance that is an [io.Closer]
// is closed exactly once, never during another call. [Ticker], [Drainer] and
// [Activator] are the other optional methods.
//
// An emitted value is shared with every subscriber. Nobody may change it, or
// anything that it points to, afterwards.
//
// # Failures
//
// A message fails when a bolt fails one of its tuples, or at the
// [MessageTimeout]. The cause is a [*BoltError] or a [*TimeoutError]. Its
// tuples that are still queued are skipped. The spout decides what happens
// next, or leaves that to [Retry] and [DeadLetters]. A panic fails tuples and
// keeps the bolt, and a call that hangs has its context ended. Processing is at least
// once; package txn makes results exact.
//
// # Other packages
//
// Package txn adds transactional batches, and cluster runs a topology on several
// machines. Those under connect read and write files, Kafka, Redis, SQLite and
// PostgreSQL. Package galetest tests your components, dashboard and metrics show
// a run, multilang hosts Storm's subprocesses, and job loads YAML files.
//
// # Cost
//
// Tuples travel as plain values in reused slices. Emitting and acking allocate
// nothing, and take no lock unless the bolt uses [Output.Async]. What a task
// has emitted leaves when the task goes idle, and otherwise within a few
// milliseconds, even if the task blocks.
//
// Cheap basic bolts in a row take turns on one goroutine, so a bolt's calls need
// not all come from the same one. A bolt that turns slow or blocks leaves the chain.
package gale
