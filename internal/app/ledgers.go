package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/idempotency"
	"github.com/gate/gate/core/quotas"
)

type ledgerParts struct {
	claims *idempotency.Service
	quotas *quotas.Service // nil when quotas are disabled
}

func (a *app) openLedgers(context.Context) error {
	i := a.settings.Idempotency
	a.claims = idempotency.NewService(a.idempotencyStore, idempotency.Config{
		DefaultTTL: i.DefaultTTL.Duration(), MaxTTL: i.MaxTTL.Duration(), Events: a.events, Now: time.Now,
	})
	a.onStop(a.claims.Close)

	if q := a.settings.Quotas; q.Enabled {
		a.quotas = quotas.NewService(a.quotaStore, quotas.Config{
			Defaults: q.Limits(), Overrides: a.quotaOverrides, ReservationTTL: q.ReservationTTL.Duration(),
			Events: a.events, Now: time.Now,
		})
		a.onStop(a.quotas.Close)
	}
	return nil
}
