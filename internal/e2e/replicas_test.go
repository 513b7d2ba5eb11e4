package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gate/gate/internal/rig"
)

// replicasStoreDelay is about what DynamoDB takes.
const replicasStoreDelay = 5 * time.Millisecond

// replicasRules is the settings for one RLS rule, which limits each value of "key".
func replicasRules(t *testing.T, algorithm string, limit int, unit string) rig.Env {
	rules := fmt.Sprintf("domain: test\ndescriptors:\n  - key: key\n    rate_limit: {algorithm: %s, requests_per_unit: %d, unit: %s}\n", algorithm, limit, unit)
	return rig.PatientStore().With(rig.Env{"RATELIMIT_RULES": rig.WriteFile(t, "rules.yaml", rules)})
}

// A replicasAsker asks one Gate whether a key may spend 1.
type replicasAsker func(ctx context.Context, key string) (allowed bool, err error)

func replicasClient(t *testing.T, gate *rig.Gate) replicasAsker {
	client := rlsv3.NewRateLimitServiceClient(gate.Conn(t))
	return func(ctx context.Context, key string) (bool, error) {
		reply, err := client.ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: "test", Descriptors: []*commonv3.RateLimitDescriptor{
			{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: key}}},
		}})
		return reply.GetOverallCode() == rlsv3.RateLimitResponse_OK, err
	}
}

func replicasRESTClient(gate *rig.Gate) replicasAsker {
	return func(ctx context.Context, key string) (bool, error) {
		reply, err := rig.Send(ctx, http.MethodPost, gate.URL+"/v1/ratelimit/check", `{"key":"`+key+`"}`, "X-Api-Key", "test-api-key")
		if err == nil && (reply.Status != http.StatusOK && reply.Status != http.StatusTooManyRequests || reply.Header.Get("X-Gate-Degraded") != "") {
			err = fmt.Errorf("no decision: %d %s", reply.Status, reply.Body)
		}
		return reply.Status == http.StatusOK, err
	}
}

// replicasHammer makes that many checks of one key, with 16 in flight at each
// Gate, and counts those admitted.
func replicasHammer(t *testing.T, checks int64, askers ...replicasAsker) int64 {
	var asked, admitted atomic.Int64
	callers, ctx := errgroup.WithContext(t.Context())
	for i := range 16 * len(askers) {
		callers.Go(func() error {
			for asked.Add(1) <= checks {
				allowed, err := askers[i%len(askers)](ctx, "hot")
				if err != nil {
					return err
				}
				if allowed {
					admitted.Add(1)
				}
			}
			return nil
		})
	}
	require.NoError(t, callers.Wait())
	return admitted.Load()
}

func TestReplicasShareOneLimitUnderEachAlgorithm(t *testing.T) {
	const limit = 2000
	for _, algorithm := range []string{"token-bucket", "leaky-bucket", "sliding-window", "fixed-window"} {
		t.Run(algorithm, func(t *testing.T) {
			proxy := rig.StartProxy(t, rig.SharedAWS(t))
			// At 2,000 a year, nothing comes back during the test.
			settings := mainPremium(t, strconv.Itoa(limit)).With(replicasRules(t, algorithm, limit, "year"), proxy.Tables(t))
			if algorithm != "fixed-window" { // which only RLS rules have
				settings["RATE_LIMIT_ALGORITHM"] = algorithm
			}
			faces := map[string][]replicasAsker{}
			for range 3 {
				gate := rig.StartGate(t, settings)
				faces["RLS"] = append(faces["RLS"], replicasClient(t, gate))
				if settings["RATE_LIMIT_ALGORITHM"] != "" {
					faces["REST"] = append(faces["REST"], replicasRESTClient(gate))
				}
			}
			proxy.Set(rig.Fault{Delay: replicasStoreDelay})
			for face, askers := range faces {
				before := proxy.StoreCalls()
				admitted := replicasHammer(t, 2*limit, askers...)
				t.Logf("%s admitted %d of a limit of %d, with %d store calls", face, admitted, limit, proxy.StoreCalls()-before)
				assert.LessOrEqual(t, admitted, int64(limit), face)
				assert.GreaterOrEqual(t, admitted, int64(limit*95/100), face)
			}
		})
	}
}

func TestReplicasStoreCallsForAHotKeyAndForNewOnes(t *testing.T) {
	proxy := rig.StartProxy(t, rig.SharedAWS(t))
	ask := replicasClient(t, rig.StartGate(t, replicasRules(t, "fixed-window", 10_000_000, "minute"), proxy.Tables(t)))
	proxy.Set(rig.Fault{Delay: replicasStoreDelay})

	const newKeys = 50
	for i := range newKeys {
		allowed, err := ask(t.Context(), strconv.Itoa(i))
		require.NoError(t, err)
		require.True(t, allowed)
		require.Equal(t, i+1, proxy.StoreCalls(), "a key never seen costs one call")
	}
	require.Equal(t, newKeys, proxy.Calls("PutItem"))

	const decisions = 20_000
	require.EqualValues(t, decisions, replicasHammer(t, decisions, ask))
	calls := proxy.StoreCalls() - newKeys
	t.Logf("%d decisions on a hot key cost %d store calls", decisions, calls)
	assert.LessOrEqual(t, calls, decisions/500)
}
