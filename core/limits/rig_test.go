package limits_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gate/gate/core/limits"
	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/memstore"
)

const (
	key       store.Key = "bucket/acme/k"
	roundTrip           = 5 * time.Millisecond
)

var algorithms = []limits.Algorithm{limits.TokenBucket, limits.LeakyBucket, limits.SlidingWindow, limits.FixedWindow}

// perMinute is a limit of n a minute under any algorithm.
func perMinute(algorithm limits.Algorithm, n int64) limits.Limit {
	return limits.Limit{Algorithm: algorithm, Capacity: n, Refill: n, Period: time.Minute}
}

// A table is a store 5 ms away, on virtual time that starts at midnight.
type table struct {
	memstore.Store
	t     *testing.T
	calls atomic.Int64
	hung  atomic.Bool
}

func onTable(t *testing.T, test func(*testing.T, *table)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &table{t: t}) })
}

func forEachAlgorithm(t *testing.T, test func(*testing.T, *table, limits.Algorithm)) {
	t.Helper()
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			onTable(t, func(t *testing.T, s *table) { test(t, s, algorithm) })
		})
	}
}

func (s *table) travel(ctx context.Context) bool {
	s.calls.Add(1)
	if s.hung.Load() {
		<-ctx.Done()
		return false
	}
	time.Sleep(roundTrip / 2)
	return true
}

func (s *table) Read(ctx context.Context, keys ...store.Key) ([]store.Record, error) {
	if !s.travel(ctx) {
		return nil, ctx.Err()
	}
	defer time.Sleep(roundTrip / 2)
	return s.Store.Read(ctx, keys...)
}

func (s *table) Swap(ctx context.Context, writes ...store.Write) error {
	if !s.travel(ctx) {
		return store.ErrUnknown
	}
	defer time.Sleep(roundTrip / 2)
	return s.Store.Swap(ctx, writes...)
}

func recordKey(algorithm limits.Algorithm) store.Key {
	return key + "/" + store.Key(algorithm.String())
}

func (s *table) record(algorithm limits.Algorithm) store.Record {
	records, err := s.Store.Read(s.t.Context(), recordKey(algorithm))
	require.NoError(s.t, err)
	return records[0]
}

func (s *table) plant(algorithm limits.Algorithm, data []byte) {
	require.NoError(s.t, s.Store.Swap(s.t.Context(), store.Write{
		Key: recordKey(algorithm), Expect: s.record(algorithm).Revision, Record: store.Record{Revision: "planted", Data: data},
	}))
}

type replica struct {
	*limits.Limiter
	t *testing.T
}

func (s *table) replica(tune ...func(*limits.Config)) replica {
	config := limits.Config{LeasePercent: 5, MaxKeys: 1000, Now: time.Now}
	for _, f := range tune {
		f(&config)
	}
	limiter := limits.New(store.NewGuard(s, store.GuardConfig{Timeout: 2 * time.Second, MaxConcurrent: 256}), config)
	s.t.Cleanup(func() { limiter.Close(context.Background()) })
	return replica{limiter, s.t}
}

func exact(c *limits.Config) { c.LeasePercent = 0 }

func skewed(by time.Duration) func(*limits.Config) {
	return func(c *limits.Config) { c.Now = func() time.Time { return time.Now().Add(by) } }
}

func (r replica) check(limit limits.Limit, cost int64) limits.Decision {
	r.t.Helper()
	d, err := r.Check(r.t.Context(), limits.Check{Key: key, Limit: limit, Cost: cost})
	require.NoError(r.t, err)
	return d
}

// admitted makes n checks of cost 1 in a row, and counts those that pass.
func (r replica) admitted(limit limits.Limit, n int) (passed int) {
	r.t.Helper()
	for range n {
		if r.check(limit, 1).Allowed {
			passed++
		}
	}
	return passed
}

func (r replica) remaining(limit limits.Limit) int64 {
	r.t.Helper()
	d, err := r.Status(r.t.Context(), key, limit)
	require.NoError(r.t, err)
	return d.Remaining
}

// sleepUntil waits for a time of day.
func sleepUntil(offset time.Duration) {
	time.Sleep(time.Until(time.Now().Truncate(24 * time.Hour).Add(offset)))
}
