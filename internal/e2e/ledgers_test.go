package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gate/gate/internal/rig"
)

// The keys of two tenants.
const (
	ledgersKey      = "test-api-key"
	ledgersOtherKey = "free-api-key"
)

// A ledgersTrio is three processes with quotas on, and one DynamoDB server.
type ledgersTrio struct {
	proxy *rig.Proxy
	gates [3]*rig.Gate
}

func startLedgersTrio(t *testing.T) *ledgersTrio {
	t.Helper()
	trio := &ledgersTrio{proxy: rig.StartProxy(t, rig.SharedAWS(t))}
	settings := rig.BuiltInKeys().With(rig.PatientStore(), trio.proxy.Tables(t), rig.Env{"TOKEN_QUOTA_ENABLED": "true"})
	for i := range trio.gates {
		trio.gates[i] = rig.StartGate(t, settings)
	}
	trio.proxy.Set(rig.Fault{Delay: replicasStoreDelay})
	return trio
}

// inject adds a fault until t ends, and fails t if it never struck.
func (trio *ledgersTrio) inject(t *testing.T, fault rig.Fault) {
	t.Helper()
	before := trio.proxy.Calls(fault.Ops...)
	trio.proxy.Set(rig.Fault{Delay: replicasStoreDelay}, fault)
	t.Cleanup(func() {
		trio.proxy.Set(rig.Fault{Delay: replicasStoreDelay})
		require.GreaterOrEqual(t, trio.proxy.Calls(fault.Ops...)-before, max(fault.Every, 1))
	})
}

// race sends n POSTs at once, to each process in turn.
func (trio *ledgersTrio) race(t *testing.T, n int, request func(i int) (path, body string)) []rig.Reply {
	t.Helper()
	replies := make([]rig.Reply, n)
	start := make(chan struct{})
	var racers errgroup.Group
	for i := range n {
		path, body := request(i)
		racers.Go(func() (err error) {
			<-start
			replies[i], err = rig.Send(t.Context(), http.MethodPost, trio.gates[i%len(trio.gates)].URL+path, body, "X-Api-Key", ledgersKey)
			return err
		})
	}
	close(start)
	require.NoError(t, racers.Wait())
	return replies
}
