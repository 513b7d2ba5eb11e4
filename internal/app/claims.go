package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/idempotency"
)

func (a *app) openClaims(context.Context) error {
	i := a.settings.Idempotency
	a.claims = idempotency.NewService(a.idempotencyStore, idempotency.Config{
		DefaultTTL: i.DefaultTTL.Duration(), MaxTTL: i.MaxTTL.Duration(), Events: a.events, Now: time.Now,
	})
	a.onStop(a.claims.Close)
	return nil
}
