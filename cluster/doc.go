// Package cluster runs one topology as several processes, which are copies of one
// program. Kafka's consumer groups share out the work and move it when a worker
// comes, goes or fails. Spouts and bolts stay as they are:
//
//	err := cluster.Run(ctx, t, kafka.Connection{Brokers: brokers}, "wordcount") // in place of t.Run(ctx)
//
// # Plain topologies
//
// Edges grouped by key or global cross: they go through a topic that gale creates,
// so that a key has one owner in the whole cluster. A crossing tuple is acked when
// the broker has it, and is replayed from there, under the settings of the spout
// upstream. Other edges stay in their process. See [Local] and [PartitionListener].
//
// # Transactional topologies
//
// Each partition of a [kafka.Source] is a lane that commits by itself, into
// PostgreSQL or through a [kafka.Store]. Edges stay inside their lane, so updates to
// a row that lanes share must commute, unless [Cross] gives each key one lane.
// A stateful bolt always crosses by its key, and watermarks cross with the tuples.
//
// The plan and the stats show a crossing as the components bolt+"/send" and
// bolt+"/receive". The page docs/scaling.md has the guarantees and the limits.
package cluster
