package telemetry

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Counter exports a count that its owner keeps, such as a field of a Stats.
func Counter(name, help string, labels prometheus.Labels, count *atomic.Uint64) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels},
		func() float64 { return float64(count.Load()) })
}

// Gauge exports a figure that is worked out at each scrape.
func Gauge[T int | int64 | float64](name, help string, labels prometheus.Labels, read func() T) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels},
		func() float64 { return float64(read()) })
}
