package main

import "fmt"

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
	unbatched, _ := stormLatency()
	return storm, []entrant{
		storm.with(stormBatch, 100), storm.with(stormBatch, 500), storm.with(stormPending, 500), storm.with(stormPending, 6000),
		storm.with("parallelism", 2), storm.with(stormFlush, 10), parked(storm, 1000), unbatched,
	}
}

func stormRelay() (best entrant, others []entrant) {
	best = storm.with(stormBatch, 1000, stormPending, 20_000)
	return best, []entrant{
		best.with(stormBatch, 1, stormPending, 2000), best.with(stormBatch, 1), best.with(stormBatch, 100),
		best.with(stormPending, 100_000), parked(best.with(stormBatch, 200), 100),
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

func flink() (best entrant, others []entrant) {
	best = entrant{name: "Flink", program: "flink", jvm: roomyJVM, settings: map[string]any{
		"parallelism": 2, "pipeline.object-reuse": true, "execution.checkpointing.interval": "1s",
		"taskmanager.memory.segment-size": "128kb",
	}}
	return best, []entrant{
		best.with("parallelism", 1), best.with("parallelism", 4), best.with("execution.buffer-timeout.enabled", false),
		best.with("taskmanager.memory.segment-size", "32kb"), best.with("pipeline.max-parallelism", 2),
	}
}

func kafkaStreams() (best entrant, others []entrant) {
	best = entrant{name: "Kafka Streams", program: "streams", jvm: roomyJVM, settings: map[string]any{
		"num.stream.threads": 2, "commit.interval.ms": 1000, "statestore.cache.max.bytes": 256 << 20,
		"producer.batch.size": 256 << 10, "producer.linger.ms": 100, "consumer.max.poll.records": 10_000,
	}}
	return best, []entrant{
		best.with("num.stream.threads", 1), best.with("commit.interval.ms", 100), best.with("commit.interval.ms", 3000),
		best.with("producer.compression.type", "lz4"), best.with("consumer.max.poll.records", 1000),
	}
}

// withHeap returns a peer that has no more heap than it needs.
func withHeap(e entrant, megabytes int) entrant {
	e.jvm = []string{fmt.Sprintf("-Xmx%dm", megabytes), "-XX:+UseSerialGC"}
	return e
}

// tuned returns the best, and with -tune also the others, named by how they differ.
func (env *environment) tuned(best entrant, others []entrant) []entrant {
	entrants := []entrant{best}
	if !env.tune {
		return entrants
	}
	for _, e := range others {
		changed := map[string]any{}
		for key, value := range e.settings {
			if best.settings[key] != value {
				changed[key] = value
			}
		}
		switch e.name = fmt.Sprint(best.name, " ", changed); {
		case len(e.settings) < len(best.settings):
			e.name += " and Storm's own waits"
		case len(changed) == 0:
			e.name = fmt.Sprint(best.name, " ", e.jvm)
		}
		entrants = append(entrants, e)
	}
	return entrants
}
