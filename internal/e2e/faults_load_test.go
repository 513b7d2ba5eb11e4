package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/status"

	"github.com/gate/gate/internal/rig"
)

// A faultsFlow is one kind of call. A scarce one runs its limit dry, and a cold
// one names a new key each time, so that memory cannot answer it.
type faultsFlow string

const (
	faultsGateway       faultsFlow = "gateway"
	faultsGatewayScarce faultsFlow = "gateway, scarce"
	faultsGatewayCold   faultsFlow = "gateway, cold"
	faultsPayment       faultsFlow = "gateway claim"
	faultsLLM           faultsFlow = "gateway reservation"
	faultsRLSScarce     faultsFlow = "RLS, scarce"
	faultsRLSCold       faultsFlow = "RLS, cold"
	faultsRESTScarce    faultsFlow = "REST, scarce"
	faultsRESTCold      faultsFlow = "REST, cold"
	faultsClaim         faultsFlow = "REST claim"
	faultsComplete      faultsFlow = "REST complete"
	faultsReserve       faultsFlow = "REST reservation"
	faultsReconcile     faultsFlow = "REST reconcile"
)

// An outcome is a status with the answer's own word for it, or a gRPC code.
const (
	faultsOK          = "200"
	faultsReplayed    = "200 replayed"
	faultsNew         = "200 new"
	faultsDuplicate   = "200 duplicate"
	faultsCompleted   = "200 completed"
	faultsReconciled  = "200 reconciled"
	faultsLimited     = "429 rate_limit_exceeded"
	faultsDegraded    = "429 degraded"
	faultsUnavailable = "503 storage_unavailable"
	faultsEnvoys      = "503" // Envoy's own: Gate gave no decision in time, or RLS gave an error
	faultsBroken      = "no reply"
)

// faultsHealthy is what each flow may get from a healthy Gate. The first is its success.
var faultsHealthy = map[faultsFlow][]string{
	faultsGateway:       {faultsOK},
	faultsGatewayScarce: {faultsOK, faultsLimited},
	faultsGatewayCold:   {faultsOK},
	faultsPayment:       {faultsOK, faultsReplayed, "409 idempotency_in_progress"},
	faultsLLM:           {faultsOK},
	faultsRLSScarce:     {faultsOK, "429"},
	faultsRLSCold:       {"OK"},
	faultsRESTScarce:    {faultsOK, faultsLimited},
	faultsRESTCold:      {faultsOK},
	faultsClaim:         {faultsNew, faultsDuplicate, "202 in_progress"},
	faultsComplete:      {faultsCompleted},
	faultsReserve:       {faultsOK},
	faultsReconcile:     {faultsReconciled},
}

var faultsScarceFlows = []faultsFlow{faultsGatewayScarce, faultsRLSScarce, faultsRESTScarce}

// A faultsCall is one request and what came of it.
type faultsCall struct {
	flow    faultsFlow
	key     string
	began   time.Time
	took    time.Duration
	outcome string
	body    faultsBody
}

type faultsBody struct {
	Error, Status, ReservationID, For string
	OriginalResponse                  struct{ Body string }
	RemainingTokens                   struct{ User int }
}

// A faultsBook records calls.
type faultsBook struct {
	mu    sync.Mutex
	calls []faultsCall
}

func (b *faultsBook) note(call faultsCall) faultsCall {
	call.took = time.Since(call.began)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls = append(b.calls, call)
	return call
}

// since returns the answered calls that began after a moment.
func (b *faultsBook) since(moment time.Time) faultsCalls {
	b.mu.Lock()
	defer b.mu.Unlock()
	return faultsCalls(b.calls).where(func(c faultsCall) bool { return c.began.After(moment) })
}

func (b *faultsBook) all() faultsCalls { return b.since(time.Time{}) }

// forget drops the calls whose keys start with prefix.
func (b *faultsBook) forget(prefix string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls = slices.DeleteFunc(b.calls, func(c faultsCall) bool { return strings.HasPrefix(c.key, prefix) })
}

type faultsCalls []faultsCall

func (calls faultsCalls) where(keep func(faultsCall) bool) (kept faultsCalls) {
	for _, call := range calls {
		if keep(call) {
			kept = append(kept, call)
		}
	}
	return kept
}

// of keeps a flow's calls, and if outcomes are given only those that had one.
func (calls faultsCalls) of(flow faultsFlow, outcomes ...string) faultsCalls {
	return calls.where(func(c faultsCall) bool {
		return c.flow == flow && (len(outcomes) == 0 || slices.Contains(outcomes, c.outcome))
	})
}

func (calls faultsCalls) perKey() map[string]int {
	counts := map[string]int{}
	for _, call := range calls {
		counts[call.key]++
	}
	return counts
}

func (calls faultsCalls) tally() map[string]int {
	counts := map[string]int{}
	for _, call := range calls {
		counts[string(call.flow)+": "+call.outcome]++
	}
	return counts
}

// call makes one request of a flow, about a key.
func (s *faultsStack) call(ctx context.Context, flow faultsFlow, key string) faultsCall {
	call := faultsCall{flow: flow, key: key, began: time.Now()}
	if flow == faultsRLSCold {
		call.outcome = s.askRLS(ctx, key)
		return s.note(call)
	}
	reply, err := s.send(ctx, flow, key)
	_ = json.Unmarshal([]byte(reply.Body), &call.body) // Envoy's own answers are not JSON
	word := call.body.Error
	switch {
	case reply.Header.Get("Idempotent-Replayed") != "":
		word = "replayed"
	case word == "":
		word = call.body.Status
	}
	if call.outcome = strings.TrimSpace(fmt.Sprint(reply.Status, " ", word)); err != nil {
		call.outcome = faultsBroken
	}
	return s.note(call)
}

func (s *faultsStack) send(ctx context.Context, flow faultsFlow, key string) (rig.Reply, error) {
	url, body, apiKey, headers := s.gates[s.next()].URL, "", "admin-api-key", []string(nil)
	switch flow {
	case faultsGateway:
		url = s.limits.URL + "/"
	case faultsGatewayScarce:
		url, apiKey = s.limits.URL+"/", "test-api-key"
	case faultsGatewayCold:
		url, headers = s.limits.URL+"/visit", []string{"X-Visitor", key}
	case faultsPayment:
		url, headers = s.payments.URL+"/payments", []string{"Idempotency-Key", key}
	case faultsLLM:
		url, headers = s.llm.URL+"/v1/chat", []string{"X-User-Id", string(faultsLLM)}
	case faultsRLSScarce:
		url = s.limits.URL + "/limited"
	case faultsRESTScarce:
		url, body, apiKey = url+restCheck, `{"key":"scarce"}`, "test-api-key"
	case faultsRESTCold:
		url, body = url+restCheck, `{"key":"`+key+`"}`
	case faultsClaim:
		url, body = url+restClaim, `{"idempotencyKey":"`+key+`"}`
	case faultsComplete:
		url, body = url+restComplete(key), `{"statusCode":200,"body":"`+key+`"}`
	case faultsReserve:
		url, body = url+restQuota, fmt.Sprintf(`{"userId":%q,"estimatedInputTokens":%d}`, faultsReserve, faultsEstimate)
	case faultsReconcile:
		url, body = url+restReconcile, restUsage(key, faultsUsage, 0)
	case faultsRLSCold:
	}
	return rig.Send(ctx, http.MethodPost, url, body, append(headers, "X-Api-Key", apiKey)...)
}

// askRLS calls Gate itself, since Envoy does not show why an RLS call failed.
func (s *faultsStack) askRLS(ctx context.Context, address string) string {
	reply, err := s.rls[s.next()][rand.IntN(2)].ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: "example", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "remote_address", Value: address}}},
	}})
	if err != nil {
		return status.Code(err).String()
	}
	return reply.GetOverallCode().String()
}

// use is a client's nth use of a flow. Each idempotency key is sent three times.
func (s *faultsStack) use(flow faultsFlow, n int) {
	if flow == faultsPayment || flow == faultsClaim {
		n /= 3
	}
	ctx := s.t.Context()
	switch call := s.call(ctx, flow, strconv.Itoa(n)); {
	case call.outcome == faultsNew:
		s.call(ctx, faultsComplete, call.key)
	case call.body.ReservationID != "":
		s.call(ctx, faultsReconcile, call.body.ReservationID)
	}
}

// load uses every flow at a steady pace. A flow waits while it has too many calls
// unanswered, or MiniStack would never catch up on a busy machine. Stopping the
// load waits for its answers.
func (s *faultsStack) load() (stop func()) {
	const brisk, slow = 20 * time.Millisecond, 80 * time.Millisecond
	ctx, cancel := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	for flow := range faultsHealthy {
		pace, most := slow, int64(1)
		switch {
		case flow == faultsComplete || flow == faultsReconcile:
			continue
		case slices.Contains(faultsScarceFlows, flow):
			pace, most = brisk, 4
		case flow == faultsPayment || flow == faultsClaim:
			most = 2 // twins
		}
		clients.Go(func() {
			var unanswered, uses atomic.Int64
			for ; ctx.Err() == nil; time.Sleep(pace) {
				if unanswered.Load() < most+s.crowd.Load() {
					unanswered.Add(1)
					clients.Go(func() {
						s.use(flow, int(uses.Add(1)))
						unanswered.Add(-1)
					})
				}
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}
