package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

// awaitService waits until each flow has succeeded several times more. A scarce
// one may be refused instead.
func (s *faultsStack) awaitService() {
	const times = 3
	from := time.Now()
	for flow, outcomes := range faultsHealthy {
		if !slices.Contains(faultsScarceFlows, flow) {
			outcomes = outcomes[:1]
		}
		rig.Await(s.t, string(flow)+" to be served", func() bool { return len(s.since(from).of(flow, outcomes...)) >= times })
	}
}

// answeredOnly fails on any outcome that is neither healthy nor among the others.
func (s *faultsStack) answeredOnly(others map[faultsFlow][]string) {
	s.t.Helper()
	assert.Empty(s.t, s.all().where(func(c faultsCall) bool {
		return !slices.Contains(faultsHealthy[c.flow], c.outcome) && !slices.Contains(others[c.flow], c.outcome)
	}).tally())
}

// insist repeats a call for as long as the store or Gate gives no answer.
func (s *faultsStack) insist(flow faultsFlow, key string) (call faultsCall) {
	rig.Await(s.t, fmt.Sprintf("an answer to %s %s", flow, key), func() bool {
		call = s.call(s.t.Context(), flow, key)
		return call.outcome[0] != '5' && call.outcome != faultsBroken
	})
	return call
}

// counter reads the quota counter that a flow charges.
func (s *faultsStack) counter(flow faultsFlow) (open, reconciled int) {
	var reply rig.Reply
	rig.Await(s.t, "the quota counter", func() bool {
		reply = rig.Post(s.t, s.gates[0].URL+restQuota, fmt.Sprintf(`{"userId":%q,"estimatedInputTokens":0}`, flow), "X-Api-Key", "admin-api-key")
		return reply.Status == http.StatusOK
	})
	var body faultsBody
	reply.Decode(s.t, &body)
	used := faultsBudget - body.RemainingTokens.User
	require.Zero(s.t, used%faultsUsage)
	return used / faultsEstimate, used % faultsEstimate / faultsUsage
}

// ran counts what reached the backend with a header, by its value.
func (s *faultsStack) ran(header string) map[string]int {
	counts := map[string]int{}
	for _, request := range s.backend.Requests() {
		if value := request.Header.Get(header); value != "" {
			counts[value]++
		}
	}
	return counts
}

// auditSafety checks what must hold whatever happened: nothing went over its
// limit or counted twice, and all that was acknowledged is still there.
func (s *faultsStack) auditSafety() {
	calls := s.all()
	s.t.Logf("outcomes: %v", calls.tally())
	for _, flow := range faultsScarceFlows {
		assert.LessOrEqual(s.t, len(calls.of(flow, faultsOK)), faultsScarce, flow)
	}

	completed, replayed := calls.of(faultsComplete, faultsCompleted).perKey(), calls.of(faultsPayment, faultsReplayed).perKey()
	require.NotEmpty(s.t, completed)
	for key, claims := range calls.of(faultsClaim, faultsNew).perKey() {
		assert.Equal(s.t, 1, claims, "claims of key %s", key)
		again := s.insist(faultsClaim, key)
		assert.NotEqual(s.t, faultsNew, again.outcome, "the claim of key %s is gone", key)
		if completed[key] > 0 {
			assert.Equal(s.t, key, again.body.OriginalResponse.Body, "the completion is gone: %s", again.outcome)
		}
	}
	require.NotEmpty(s.t, s.ran("Idempotency-Key"))
	for key := range s.ran("Idempotency-Key") {
		if again := s.insist(faultsPayment, key); replayed[key] > 0 {
			assert.Equal(s.t, []string{faultsReplayed, key}, []string{again.outcome, again.body.For})
		}
	}
	for key, runs := range s.ran("Idempotency-Key") {
		assert.Equal(s.t, 1, runs, "runs of payment %s", key)
	}

	reserved := calls.of(faultsReserve, faultsOK)
	_, reconciled := s.counter(faultsReserve)
	assert.GreaterOrEqual(s.t, reconciled, len(calls.of(faultsReconcile, faultsReconciled)), "a reconcile is gone")
	for _, call := range reserved { // all again, which must change only those that were missing
		assert.Equal(s.t, faultsReconciled, s.insist(faultsReconcile, call.body.ReservationID).outcome)
	}
	open, reconciled := s.counter(faultsReserve)
	assert.Equal(s.t, len(reserved), reconciled, "REST reconciles")
	assert.LessOrEqual(s.t, open, len(calls.of(faultsReserve))-len(reserved), "only a failed check may leave its estimate")

	ran := s.ran("X-User-Id")[string(faultsLLM)]
	open, reconciled = s.counter(faultsLLM)
	assert.LessOrEqual(s.t, reconciled, ran, "gateway reconciles")
	assert.GreaterOrEqual(s.t, open+reconciled, ran, "a call to the model is not charged")
}

// auditRecovery checks that Gates that lived through a fault have cleaned up
// after it: no key is stuck, and no estimate is left charged. Where Envoy gave
// up on an answer that was on its way, Gate cannot know to do that.
func (s *faultsStack) auditRecovery() {
	rig.Await(s.t, "the reports at the streams' ends", func() bool {
		return s.llm.Stat(s.t, "cluster.gate.upstream_rq_active")+s.payments.Stat(s.t, "cluster.gate.upstream_rq_active") == 0
	})
	s.awaitIdle()
	s.auditSafety()
	calls := s.all()

	claimed := calls.of(faultsClaim, faultsNew).perKey()
	for key := range calls.of(faultsClaim).perKey() {
		if claimed[key] == 0 {
			s.awaitOutcome(faultsClaim, key, faultsNew)
		}
	}
	for key := range calls.of(faultsPayment).perKey() {
		s.awaitOutcome(faultsPayment, key, faultsOK, faultsReplayed)
	}
	open, _ := s.counter(faultsReserve)
	assert.Zero(s.t, open, "REST estimates left charged")
	open, reconciled := s.counter(faultsLLM)
	assert.LessOrEqual(s.t, open, len(calls.of(faultsLLM, faultsEnvoys)), "gateway estimates left charged")
	assert.Equal(s.t, s.ran("X-User-Id")[string(faultsLLM)], reconciled, "gateway reconciles")
	assert.Zero(s.t, s.metric("gate_store_backlog")+s.metric("gate_store_backlog_dropped_total"))
}

func (s *faultsStack) awaitOutcome(flow faultsFlow, key string, outcomes ...string) {
	rig.Await(s.t, fmt.Sprintf("%s %s to come unstuck", flow, key), func() bool {
		return slices.Contains(outcomes, s.insist(flow, key).outcome) || s.all().of(flow, faultsEnvoys).perKey()[key] > 0
	})
}
