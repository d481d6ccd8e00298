package metrics_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gale/gale"
	"github.com/gale/gale/metrics"
)

func ExampleNewCollector() {
	t := gale.New("numbers")
	numbers := gale.AddSpout(t, "source", gale.FromSeq(slices.Values([]int{1, 2, 3})))
	gale.AddBasicBolt(t, "drop", numbers.Shuffle(), gale.Func(
		func(context.Context, int, *gale.Emitter[gale.None]) error { return nil }))

	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	registry.MustRegister(metrics.NewCollector(t))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() == "gale_sent_total" {
			fmt.Println(f.GetName(), f.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: gale_sent_total 3
}
