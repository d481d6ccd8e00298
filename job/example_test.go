package job_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gale/gale"
	"github.com/gale/gale/job"
)

func ExampleLoad() {
	j, err := job.Load("../examples/jobs/sales.yaml", job.Set("db", "2026.db"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(j.Info().Results, j.Info().DeadLetters)
	// Output: [table totals in 2026.db] table dead_letters in 2026.db
}

// The job file has a bolt with "greet: {greeting: Hello}".
func ExampleRegistry() {
	type settings struct {
		Greeting string `job:"greeting,required" doc:"What to say to each."`
	}
	type input struct{ Line string }

	var registry job.Registry
	job.RegisterBolt(&registry, "greet", func(s settings) (func(gale.Task) (gale.BasicBolt[input, gale.None], error), error) {
		return gale.Func(func(_ context.Context, in input, _ *gale.Emitter[gale.None]) error {
			fmt.Println(s.Greeting, in.Line)
			return nil
		}), nil
	})
	j, err := job.Load("testdata/greet.yaml", job.Using(&registry))
	if err != nil {
		log.Fatal(err)
	}
	if err := j.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Hello harbour
	// Hello wind
}
