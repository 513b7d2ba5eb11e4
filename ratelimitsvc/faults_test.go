package ratelimitsvc

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gate/gate/core/rules"
)

func users(n int) []*descriptor {
	all := make([]*descriptor, n)
	for i := range all {
		all[i] = of(fmt.Sprint("user=", i))
	}
	return all
}

func TestDescriptorsGoToTheStoreSideBySide(t *testing.T) {
	simulate(t, setup{}, secondAndDay, func(t *testing.T, g *gate) {
		g.store.delay.Store(int64(5 * time.Millisecond))
		began := time.Now()
		assert.Equal(t, 1, g.admitted(1, users(20)...))
		assert.Equal(t, 5*time.Millisecond, time.Since(began))
	})
}

func TestAThousandDescriptorsAreDecided(t *testing.T) {
	three := secondAndDay + "\n      - {unit: hour, requests_per_unit: 100}"
	for _, file := range list(tenAMinute, secondAndDay, three) {
		simulate(t, setup{}, file, func(t *testing.T, g *gate) {
			g.store.delay.Store(int64(5 * time.Millisecond))
			reply := g.ask(users(1000)...)
			if file == three {
				assert.Equal(t, "request_too_large", reply.GetDynamicMetadata().AsMap()["reason"])
			} else {
				assert.Equal(t, slices.Repeat(list(ok), 1000), statusCodes(reply))
				assert.Equal(t, 9, g.left("user=999"))
			}
			same := statusCodes(g.ask(slices.Repeat(list(of("user=same")), 600)...))
			assert.Equal(t, 10, slices.Index(same, over))
			assert.Zero(t, g.guard.Stats.Shed.Load())
			assert.False(t, g.guard.BreakerOpen())
		})
	}
}

func TestARequestTooLargeToDecideIsRefusedUncounted(t *testing.T) {
	long := of(slices.Repeat(list("user=a"), rules.MaxEntries)...)
	for _, descriptors := range list(users(rules.MaxDescriptors+1), list(long, of("user=a"))) {
		simulate(t, setup{service: Config{Echo: true}}, tenAMinute, func(t *testing.T, g *gate) {
			reply := g.ask(descriptors...)
			assert.Equal(t, over, reply.GetOverallCode())
			assert.JSONEq(t, `{"rule": "d", "reason": "request_too_large"}`, metadataJSON(t, reply))
			assert.Equal(t, list("Retry-After: 1"), lines(reply.GetResponseHeadersToAdd()))
			assert.Zero(t, g.guard.Stats.Swaps.Load())
			assert.Equal(t, 1, g.admitted(1, of("user=a")))
		})
	}
}

func TestLongValuesAreCountedApart(t *testing.T) {
	simulate(t, setup{}, tenAMinute, func(t *testing.T, g *gate) {
		long := "user=" + strings.Repeat("x", 100_000)
		assert.Equal(t, 10, g.admitted(11, of(long+"a")))
		assert.Equal(t, 10, g.left(long+"b"))
	})
}

func TestAnOverrideWithoutAUnitLeavesTheRulesInForce(t *testing.T) {
	for _, unit := range list[typev3.RateLimitUnit](0, 8, 257, -1) {
		simulate(t, setup{}, tenAMinute, func(t *testing.T, g *gate) {
			assert.Equal(t, 10, g.admitted(12, overriding(1000, unit, "user=a")), unit)
			assert.EqualValues(t, 12, g.config.Rules.Stats.BadOverrides.Load())
		})
	}
}

func TestAnOverridesWindowStopsAtFiftyYears(t *testing.T) {
	for unit := typev3.RateLimitUnit(1); unit <= 7; unit++ {
		simulate(t, setup{}, "", func(t *testing.T, g *gate) {
			d := overriding(2, unit, "user=a")
			d.Limit.UnitMultiplier = wrapperspb.UInt32(math.MaxUint32)
			assert.Equal(t, 2, g.admitted(3, d), unit)
			assert.InDelta(t, 20, resetIn(g.ask(d)).Hours()/24/365, 1, "the window began in 1970")
		})
	}
}

func TestAHugeCostNeverWraps(t *testing.T) {
	for _, algorithm := range list("fixed-window", "sliding-window", "token-bucket") {
		simulate(t, setup{}, limitOf("unit: day, requests_per_unit: 1000000000000000000, algorithm: "+algorithm), func(t *testing.T, g *gate) {
			for _, cost := range list[uint64](math.MaxUint64, math.MaxInt64+1, math.MaxInt64, 1e18+1) {
				assert.Zero(t, g.admitted(10, costing(cost, "user=a")), algorithm)
			}
			assert.InEpsilon(t, 7e19, g.series("total_hits")["d user "], 1e-9)
		})
	}
}

func TestBytesThatAreNotUTF8AreCountedAndAnsweredInUTF8(t *testing.T) {
	file := `descriptors: [{key: client, detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 1}}]`
	simulate(t, setup{service: Config{Echo: true}}, file, func(t *testing.T, g *gate) {
		var got []rlsv3.RateLimitResponse_Code
		for _, value := range list("\xff\xfe", "\xff\xfe", "\xfe\xff") {
			reply, err := g.sendWire(t.Context(), bytes.Replace(marshal(t, inDomain(of("client=@@"))), []byte("@@"), []byte(value), 1))
			require.NoError(t, err)
			got = append(got, reply.GetOverallCode())
		}
		assert.Equal(t, list(ok, over, ok), got)
		assert.Equal(t, map[string]float64{"d client_\ufffd ": 3}, g.series("total_hits"))
	})
}

func TestAnEmptyDomainOrListIsAnError(t *testing.T) {
	simulate(t, setup{}, tenAMinute, func(t *testing.T, g *gate) {
		_, err := g.send(t.Context(), &rlsv3.RateLimitRequest{Descriptors: users(1)})
		assert.EqualError(t, err, "rate limit domain must not be empty")
		_, err = g.send(t.Context(), inDomain())
		assert.EqualError(t, err, "rate limit descriptor list must not be empty")
		assert.Equal(t, list(ok), statusCodes(g.ask(of())), "a descriptor may have no entries")
	})
}

func TestAStoreFailureIsUnavailableUnlessTheAnswerIsARefusal(t *testing.T) {
	simulate(t, setup{}, modes, func(t *testing.T, g *gate) {
		g.ask(costing(2, "hard"), costing(2, "hourly"))
		g.store.delay.Store(int64(time.Hour))
		ask := func(descriptors ...*descriptor) (*response, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			reply, err := g.send(ctx, inDomain(descriptors...))
			assert.NoError(t, ctx.Err(), "it must answer before the deadline")
			return reply, err
		}
		_, err := ask(of("roomy"))
		assert.Equal(t, codes.Unavailable, status.Code(err))
		_, err = ask(of("hourly"), of("daily"))
		assert.Equal(t, codes.Unavailable, status.Code(err), "the other quota may have room")

		reply, err := ask(of("roomy"), of("hard"))
		require.NoError(t, err)
		assert.Equal(t, over, reply.GetOverallCode())
		assert.Nil(t, reply.GetStatuses()[0].GetCurrentLimit(), "it gives no figures that it lacks")

		reply, err = ask(of("free"), of("unmatched"))
		require.NoError(t, err)
		assert.Equal(t, ok, reply.GetOverallCode())
		g.store.delay.Store(0)
	})
}
