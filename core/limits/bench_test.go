package limits_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/gate/gate/core/limits"
	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/memstore"
)

func benchmark(b *testing.B, limit limits.Limit, keyOf func(int) store.Key) {
	b.Helper()
	guard := store.NewGuard(&memstore.Store{}, store.GuardConfig{Timeout: time.Second, MaxConcurrent: 256})
	limiter := limits.New(guard, limits.Config{LeasePercent: 5, MaxKeys: 100_000, Now: time.Now})
	defer limiter.Close(context.Background())
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := limiter.Check(b.Context(), limits.Check{Key: keyOf(i), Limit: limit, Cost: 1}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	hot := func(int) store.Key { return key }
	for _, algorithm := range algorithms {
		b.Run("hot/"+algorithm.String(), func(b *testing.B) { benchmark(b, perMinute(algorithm, 1e12), hot) })
		b.Run("dry/"+algorithm.String(), func(b *testing.B) { benchmark(b, unrefilled(algorithm, 10), hot) })
	}
	b.Run("new keys", func(b *testing.B) {
		benchmark(b, perMinute(limits.FixedWindow, 10), func(i int) store.Key { return store.NewKey("k", strconv.Itoa(i)) })
	})
}
