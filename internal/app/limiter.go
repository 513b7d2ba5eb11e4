package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/buckets"
	"github.com/gate/gate/core/limits"
)

func (a *app) openLimiter(context.Context) error {
	s := a.settings.Limits
	a.limiter = limits.New(a.limitStore, limits.Config{LeasePercent: int64(s.LeasePercent), MaxKeys: int(s.MaxKeys), Now: time.Now})
	a.onStop(a.limiter.Close)
	a.buckets = buckets.New(a.limiter, buckets.Config{Algorithm: s.Algorithm.Algorithm, Mode: s.Mode, Profiles: a.profiles})
	return nil
}
