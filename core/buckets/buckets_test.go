package buckets_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gate/gate/core"
	"github.com/gate/gate/core/buckets"
	"github.com/gate/gate/core/keys"
	"github.com/gate/gate/core/limits"
	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/memstore"
)

var errDown = errors.New("down")

// partlyDown fails the swaps of buckets named "down".
type partlyDown struct{ memstore.Store }

func (s *partlyDown) Swap(ctx context.Context, writes ...store.Write) error {
	if strings.Contains(string(writes[0].Key), "/down/") {
		return errDown
	}
	return s.Store.Swap(ctx, writes...)
}

func withService(t *testing.T, mode buckets.Mode, test func(*testing.T, *buckets.Service)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		profiles := limits.ShippedProfiles()
		profiles["gold"] = limits.Profile{Capacity: 5000, RefillRatePerSecond: 500, TTLSeconds: 3600}
		profiles["brief"] = limits.Profile{Capacity: 5, RefillRatePerSecond: 1, TTLSeconds: 60}
		guard := store.NewGuard(&partlyDown{}, store.GuardConfig{Timeout: time.Second, MaxConcurrent: 8})
		limiter := limits.New(guard, limits.Config{LeasePercent: 5, MaxKeys: 100, Now: time.Now})
		defer limiter.Close(t.Context())
		test(t, buckets.New(limiter, buckets.Config{Mode: mode, Profiles: func() limits.Profiles { return profiles }}))
	})
}

var premium = &keys.Client{Tenant: "acme", Tier: keys.Premium}

func TestRequestsThatCanNeverPass(t *testing.T) {
	withService(t, buckets.RejectAll, func(t *testing.T, s *buckets.Service) {
		for want, request := range map[error]buckets.Request{
			core.InvalidError("cost must be positive"):                                                  {Cost: 0},
			core.InvalidError("unknown profile 'tin'"):                                                  {Cost: 1, Profile: new("tin")},
			core.InvalidError("cost 21 exceeds the profile's capacity 20, so it can never be admitted"): {Cost: 21, Profile: new("free")},
			buckets.ProfileError("profile 'enterprise' exceeds the premium tier's limits"):              {Cost: 1, Profile: new("enterprise")},
			buckets.ProfileError("profile 'brief' exceeds the premium tier's limits"):                   {Cost: 1, Profile: new("brief")},
		} {
			_, err := s.Check(t.Context(), premium, request)
			require.Equal(t, want, err)
		}
		status, err := s.Status(t.Context(), premium, "")
		require.NoError(t, err)
		require.Equal(t, int64(1000), status.Remaining)
	})
}

func TestANarrowerProfileSharesTheBucket(t *testing.T) {
	withService(t, buckets.RejectAll, func(t *testing.T, s *buckets.Service) {
		for i, profile := range []*string{nil, nil, nil, new("free"), nil} {
			v, err := s.Check(t.Context(), premium, buckets.Request{Key: "k", Cost: 2, Profile: profile})
			require.NoError(t, err)
			require.Equal(t, v.Limit-int64(2*i+2), v.Remaining)
		}
	})
}

func TestAKeysOwnProfileStandsInForItsTier(t *testing.T) {
	withService(t, buckets.RejectAll, func(t *testing.T, s *buckets.Service) {
		name, profile := s.ProfileOf(&keys.Client{Tier: keys.Free, Profile: "gold"})
		require.Equal(t, "gold", name)
		require.Equal(t, int64(5000), profile.Capacity)
		name, profile = s.ProfileOf(&keys.Client{Tier: keys.Free, Profile: "gone"})
		require.Equal(t, "free", name)
		require.Equal(t, int64(20), profile.Capacity)
	})
}

func TestTheModeAnswersForTheStore(t *testing.T) {
	for mode, allowed := range map[buckets.Mode]bool{buckets.RejectAll: false, buckets.AllowAll: true} {
		withService(t, mode, func(t *testing.T, s *buckets.Service) {
			v, err := s.Check(t.Context(), premium, buckets.Request{Key: "down", Cost: 1})
			require.NoError(t, err)
			require.ErrorIs(t, v.Degraded, errDown)
			require.Equal(t, allowed, v.Allowed)
			require.Equal(t, time.Minute, time.Until(v.ResetAt()))
		})
	}
}

func TestChargeReportsTheBucketThatMatters(t *testing.T) {
	withService(t, buckets.RejectAll, func(t *testing.T, s *buckets.Service) {
		bucket := func(name string, capacity int64) limits.Check {
			profile := limits.Profile{Capacity: capacity, RefillRatePerSecond: 1, TTLSeconds: 1}
			return limits.Check{Key: buckets.Key("acme", name), Limit: s.Limit(profile), Cost: 1}
		}
		wide, tight, down := bucket("wide", 30), bucket("tight", 1), bucket("down", 5)
		require.Equal(t, tight.Key, s.Charge(t.Context(), buckets.RejectAll, wide, tight).Key)
		require.Equal(t, down.Key, s.Charge(t.Context(), buckets.AllowAll, wide, down).Key, "an uncounted pass says so")
		for _, mode := range []buckets.Mode{buckets.AllowAll, buckets.RejectAll} {
			v := s.Charge(t.Context(), mode, down, tight, wide)
			require.Equal(t, tight.Key, v.Key, "a real refusal comes first")
			require.False(t, v.Allowed)
		}
	})
}
