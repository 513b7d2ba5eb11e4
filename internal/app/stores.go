package app

import (
	"context"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/memstore"
)

type storeParts struct {
	limitStore, idempotencyStore, quotaStore *store.Guard
}

func (a *app) openStores(context.Context) error {
	s := a.settings.Storage
	a.limitStore = store.NewGuard(&memstore.Store{}, store.GuardConfig{
		Timeout: s.RateLimitTimeout.Duration(), MaxConcurrent: int(s.MaxConcurrent), Retries: 3,
		BreakerFailures: uint32(s.BreakerFailures), BreakerOpenFor: s.BreakerOpenFor.Duration(),
	})
	a.idempotencyStore = store.NewGuard(&memstore.Store{}, store.GuardConfig{Timeout: s.IdempotencyTimeout.Duration(), MaxConcurrent: int(s.MaxConcurrent)})
	a.quotaStore = store.NewGuard(&memstore.Store{}, store.GuardConfig{Timeout: s.QuotaTimeout.Duration(), MaxConcurrent: int(s.MaxConcurrent)})
	return nil
}
