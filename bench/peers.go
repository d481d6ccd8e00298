package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Each peer has the fastest settings that were found for it. The flag -tune races
// them against their neighbours, so that anyone can check that on another machine.

var roomyJVM = []string{"-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"}

const (
	stormPending = "topology.max.spout.pending"
	stormBatch   = "topology.producer.batch.size"
	stormAckers  = "topology.acker.executors"
	stormQueue   = "topology.executor.receive.buffer.size"
	stormFlush   = "topology.batch.flush.interval.millis"
)

var storm = entrant{name: "Storm", program: "storm", jvm: roomyJVM, settings: map[string]any{
	"parallelism": 1, stormAckers: 1, stormPending: 2000, stormBatch: 2000, stormFlush: 1,
	// With batches, the end of a finite input can stay unsent behind a full queue.
	stormQueue:                             1 << 18,
	"topology.stats.sample.rate":           0.0005,
	"topology.disable.loadaware.messaging": true,
}}

// parked makes Storm's idle threads sleep for so long at a time, and never spin.
func parked(e entrant, microseconds int) entrant {
	const park = "org.apache.storm.policy.WaitStrategyPark"
	return e.with(
		"topology.spout.wait.strategy", park, "topology.spout.wait.park.microsec", microseconds,
		"topology.bolt.wait.strategy", park, "topology.bolt.wait.park.microsec", microseconds)
}

func stormWordCount() (best entrant, others []entrant) {
	return storm, []entrant{
		storm.with(stormBatch, 100), storm.with(stormBatch, 500), storm.with(stormPending, 500), storm.with(stormPending, 6000),
		storm.with("parallelism", 2), storm.with(stormFlush, 10), parked(storm, 1000),
	}
}

func stormLatency() (best entrant, others []entrant) {
	unbatched := storm.with(stormBatch, 1)
	return parked(unbatched, 100), []entrant{unbatched, parked(unbatched, 1), parked(unbatched, 10), parked(unbatched, 0)}
}

func trident() (best entrant, others []entrant) {
	best = parked(storm, 1000).with(stormBatch, 1, stormPending, 3, "batch", 100_000, "topology.trident.batch.emit.interval.millis", 1)
	best.name = "Trident"
	return best, []entrant{
		best.with("batch", 10_000), best.with("batch", 200_000), best.with("parallelism", 2), best.with("parallelism", 2, "batch", 200_000),
	}
}

var flink = entrant{name: "Flink", program: "flink", jvm: roomyJVM, settings: map[string]any{
	"parallelism": 2, "sql": false, "pipeline.object-reuse": true, "execution.checkpointing.interval": "1s",
	"taskmanager.memory.segment-size": "128kb",
}}

func flinkWordCount() (best entrant, others []entrant) {
	return flink, []entrant{
		flink.with("parallelism", 1), flink.with("parallelism", 4), flink.with("execution.buffer-timeout.enabled", false),
		flink.with("taskmanager.memory.segment-size", "32kb"), flink.with("pipeline.max-parallelism", 2),
	}
}

// foldsEarly has the work in which Flink's planner aggregates before the exchange, and so may
// beat the DataStream API. Both are raced there, and elsewhere only with -tune.
var foldsEarly = map[string]bool{"pages": true, "trending": true, "q5": true}

// inBothAPIs returns Flink's entrants for a job or a query.
func (env *environment) inBothAPIs(name string, best entrant, others ...entrant) []entrant {
	entrants := env.tuned(best, append(others, best.with("parallelism", 1)))
	if foldsEarly[name] || env.tune && name != "q18" { // whose changelog in SQL does not add up to its result
		entrants = append(entrants, best.with("sql", true).named("Flink (SQL)"))
	}
	return entrants
}

// flinkJob has a small heap, since its memory is compared too.
func (env *environment) flinkJob(name string) []entrant {
	return env.inBothAPIs(name, withHeap(flink, 512), withHeap(flink, 256), flink)
}

func flinkOnRocksDB() (best entrant, others []entrant) {
	const bloom, interval = "state.backend.rocksdb.use-bloom-filter", "execution.checkpointing.interval"
	best = flink.with("state.backend.type", "rocksdb", "execution.checkpointing.incremental", true, bloom, true)
	return best, []entrant{best.with(bloom, false), best.with(interval, "10s"), best.with("parallelism", 1)}
}

func kafkaStreams() (best entrant, others []entrant) {
	best = entrant{name: "Kafka Streams", program: "streams", jvm: roomyJVM, settings: map[string]any{
		"suppress": true, "memory": false, "num.stream.threads": 2, "commit.interval.ms": 1000, "statestore.cache.max.bytes": 256 << 20,
		"producer.batch.size": 256 << 10, "producer.linger.ms": 100, "consumer.max.poll.records": 10_000,
	}}
	return best, []entrant{best.with("suppress", false), best.with("memory", true), best.with("commit.interval.ms", 100)}
}

func withHeap(e entrant, megabytes int) entrant {
	e.jvm = []string{fmt.Sprintf("-Xms%dm", megabytes), fmt.Sprintf("-Xmx%dm", megabytes), "-XX:+UseParallelGC"}
	return e
}

// tuned returns the best, and with -tune also the others, named by how they differ.
func (env *environment) tuned(best entrant, others []entrant) []entrant {
	entrants := []entrant{best}
	if !env.tune {
		return entrants
	}
	for _, e := range others {
		var changes []string
		for _, key := range slices.Sorted(maps.Keys(e.settings)) {
			if best.settings[key] != e.settings[key] {
				changes = append(changes, fmt.Sprint(key, "=", e.settings[key]))
			}
		}
		if len(e.settings) < len(best.settings) {
			changes = append(changes, "its own waits")
		}
		if !slices.Equal(e.jvm, best.jvm) {
			changes = append(changes, e.jvm...)
		}
		entrants = append(entrants, e.named(best.name+" ("+strings.Join(changes, " ")+")"))
	}
	return entrants
}
