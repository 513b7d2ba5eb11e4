package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/quotas"
)

func (a *app) openQuotas(context.Context) error {
	if q := a.settings.Quotas; q.Enabled {
		a.quotas = quotas.NewService(a.quotaStore, quotas.Config{
			Defaults: q.Limits(), Overrides: a.quotaOverrides, ReservationTTL: q.ReservationTTL.Duration(),
			Events: a.events, Now: time.Now,
		})
		a.onStop(a.quotas.Close)
	}
	return nil
}
