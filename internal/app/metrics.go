package app

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/telemetry"
)

// openMetrics exports what the cores count, once all of them are open.
func (a *app) openMetrics(context.Context) error {
	for name, guard := range map[string]*store.Guard{"ratelimit": a.limitStore, "idempotency": a.idempotencyStore, "quota": a.quotaStore} {
		if guard != nil {
			a.metrics.MustRegister(telemetry.StoreSeries(name, guard)...)
			a.background(func(ctx context.Context) { telemetry.WatchStore(ctx, a.log.With("store", name), guard) })
		}
	}
	limiter := &a.limiter.Stats
	a.metrics.MustRegister(
		telemetry.Counter("gate_lease_hits_total", "Checks allowed from a lease, with no store call.", nil, &limiter.LeaseHits),
		telemetry.Counter("gate_memory_refusals_total", "Checks refused from memory, with no store call.", nil, &limiter.MemoryRefusals),
		telemetry.Counter("gate_corrupt_records_total", corruptHelp, label("store", "ratelimit"), &limiter.Corrupt),
		telemetry.Gauge("gate_limiter_keys", "Rate-limit keys held in memory.", nil, a.limiter.Keys),

		telemetry.Gauge("gate_api_keys", "Active API keys, expired ones included.", nil, func() int { return len(a.ring.Set()) }),
		telemetry.Gauge("gate_api_keys_age_seconds", "Time since the stalest key source was last read with success.", nil,
			func() float64 { return a.keysAge().Seconds() }),
	)
	return nil
}

const corruptHelp = "Stored records that could not be decoded."

func label(name, value string) prometheus.Labels { return prometheus.Labels{name: value} }
