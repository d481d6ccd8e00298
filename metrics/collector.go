// Package metrics exposes a topology's stats to Prometheus.
//
//	prometheus.MustRegister(metrics.NewCollector(t))
//
// Package dashboard serves the same metrics with no registry to set up.
// Each has a help text, and alerts.yml has alerting rules for them.
package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

// NewCollector returns a collector that takes one snapshot of t per scrape. It
// works before, during and after a run; counters start again with each run.
// Collectors of topologies with different names can share a registry.
func NewCollector(t *gale.Topology) prometheus.Collector { return newCollector(t.Name(), t.Stats) }

type collector struct {
	stats func() gale.Stats
	descs map[*family]*prometheus.Desc
}

func newCollector(topology string, stats func() gale.Stats) *collector {
	c := &collector{stats, map[*family]*prometheus.Desc{}}
	for _, f := range families {
		c.descs[f] = prometheus.NewDesc("gale_"+f.name, f.help, f.labels, prometheus.Labels{"topology": overview.Label(topology)})
	}
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := scrape{}
	s.addTopology(overview.Of(c.stats()))
	for key, value := range s {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(key.family.name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(c.descs[key.family], kind, value, key.labels[:len(key.family.labels)]...)
	}
}

// scrape holds the samples of one snapshot. A series given twice, such as two
// subscriptions to one stream, is summed: a duplicate would fail the whole scrape.
type scrape map[series]float64

type series struct {
	family *family
	labels [3]string
}

func (s scrape) add(f *family, value float64, labels ...string) {
	key := series{family: f}
	for i, label := range labels {
		key.labels[i] = overview.Label(label)
	}
	s[key] += value
}
