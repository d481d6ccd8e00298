// Galetxn is the benchmark's runner for transactional topologies.
package main

import (
	"github.com/gale/gale/bench/internal/race"
)

func main() {
	worker := new(kafkaWorker)
	race.Serve(map[string]func(race.Request) (race.Reply, error){
		race.ExactCount: countIntoSQLite, race.StartKafka: worker.start, race.Stop: worker.stop,
	})
}
