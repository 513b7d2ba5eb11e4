package extauthz

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/gate/gate/core/gateway"
	"github.com/gate/gate/internal/answer"
	"github.com/gate/gate/internal/telemetry"
)

// Headers that only Gate may set, in the lower case that spares Envoy a conversion.
const (
	ownPrefix        = "x-gate-"
	headerClientID   = "x-gate-client-id"
	headerClientName = "x-gate-client-name"
	headerTier       = "x-gate-tier"
)

func add(list *[]gateway.Header, name, value string) {
	*list = append(*list, gateway.Header{Name: name, Value: value})
}

// answer spells the decision as a response, and explains it to the call.
func (x *exchange) answer(call telemetry.Call) telemetry.Outcome {
	d, r := &x.decision, &x.response
	if client := d.Client; client != nil {
		add(&r.metadata, "client_id", string(client.Tenant))
		add(&r.metadata, "client_name", client.Name)
		add(&r.metadata, "tier", client.Tier.String())
	}
	if d.Outcome == gateway.Allowed {
		x.allow(call)
		return telemetry.Allowed
	}
	x.deny(call)
	if d.Outcome == gateway.RateLimited && d.Failure != nil {
		return telemetry.Unavailable
	}
	return telemetry.OutcomeOf(r.status)
}

func (x *exchange) allow(call telemetry.Call) {
	d, r := &x.decision, &x.response
	r.allowed = true
	if client := d.Client; client != nil {
		add(&r.toBackend, headerClientID, string(client.Tenant))
		add(&r.toBackend, headerClientName, client.Name)
		add(&r.toBackend, headerTier, client.Tier.String())
	} else {
		// Envoy may have been told to show Gate only some headers.
		r.remove = append(r.remove, headerClientID, headerClientName, headerTier)
	}
	r.remove = append(r.remove, d.KeyHeaders...)
	x.removeForged()

	if d.Verdict.Allowed {
		answer.RateLimitHeaders(d.Verdict, func(name, value string) { add(&r.toClient, name, value) })
	} else if d.Verdict.Degraded != nil {
		add(&r.toClient, answer.HeaderDegraded, "true")
	}
	for _, ruling := range d.Shadowed {
		x.explain(call, x.request.ID(), ruling.Bucket, "shadow_"+string(x.problem(ruling).Code))
	}
}

// removeForged drops the client's own X-Gate-* headers, and X_Gate_* too, which
// CGI-style backends read as the same. Envoy removes after it sets, so those
// that are being set must be left out.
func (x *exchange) removeForged() {
	r := &x.response
	for _, header := range x.request.Headers {
		name := header.Name
		if len(name) < len(ownPrefix) || !strings.EqualFold(name[2:6], "gate") {
			continue
		}
		name = strings.ToLower(name)
		if strings.HasPrefix(strings.ReplaceAll(name, "_", "-"), ownPrefix) &&
			!slices.ContainsFunc(r.toBackend, func(set gateway.Header) bool { return set.Name == name }) {
			r.remove = append(r.remove, name)
		}
	}
}

func (x *exchange) deny(call telemetry.Call) {
	d, r := &x.decision, &x.response
	id := x.request.ID()
	if id == "" || !gateway.ValidValue(id) {
		id = uuid.NewString()
	}
	add(&r.toClient, "content-type", "application/json")
	add(&r.toClient, answer.HeaderRequestID, id)
	if d.RetrySeconds > 0 {
		add(&r.toClient, answer.HeaderRetryAfter, strconv.FormatInt(d.RetrySeconds, 10))
	}
	problem := x.problem(d.Ruling)
	r.status = problem.Status
	if d.Outcome == gateway.RateLimited {
		answer.RateLimitHeaders(d.Verdict, func(name, value string) { add(&r.toClient, name, value) })
		_, body := answer.RateLimitBody(d.Verdict)
		r.body = asJSON(body)
	} else {
		r.body = asJSON(problem)
	}
	x.explain(call, id, d.Bucket, string(problem.Code))
}

// explain gives a refusal's grounds to the log and to Envoy's access log.
func (x *exchange) explain(call telemetry.Call, id, bucket, reason string) {
	tenant, route := x.decision.Tenant(), x.decision.RouteName()
	call.Refused(telemetry.Refusal{RequestID: id, Tenant: tenant, Rule: route, Bucket: bucket, Reason: reason})
	for _, field := range []gateway.Header{
		{Name: "request_id", Value: id},
		{Name: "tenant", Value: string(tenant)},
		{Name: "route", Value: route},
		{Name: "bucket", Value: bucket},
		{Name: "reason", Value: reason},
	} {
		if field.Value != "" {
			x.response.metadata = append(x.response.metadata, field)
		}
	}
}

// problems holds the answer for each refusal. A ruling's detail stands in for the message.
var problems = map[gateway.Outcome]answer.Problem{
	gateway.Misconfigured: {Status: http.StatusInternalServerError, Code: "gateway_misconfigured"},
	gateway.BadRequest:    {Status: http.StatusBadRequest, Code: answer.InvalidRequest},
	gateway.PathTooLong:   {Status: http.StatusRequestURITooLong, Code: answer.InvalidRequest},
	gateway.BodyTooLarge:  {Status: http.StatusRequestEntityTooLarge, Code: "request_too_large"},
	gateway.NeverFits:     {Status: http.StatusBadRequest, Code: answer.ValidationError},
	gateway.MissingKey:    answer.MissingKey,
	gateway.InvalidKey:    answer.InvalidKey,
	gateway.RepeatedKey:   {Status: http.StatusUnauthorized, Code: answer.Unauthorized, Message: "The API key's header must have one value"},
	gateway.RateLimited:   {Status: http.StatusTooManyRequests, Code: answer.RateLimitExceeded},
	gateway.QuotaExceeded: {Status: http.StatusTooManyRequests, Code: answer.QuotaExceeded},

	gateway.KeyRequired: {
		Status: http.StatusBadRequest, Code: "idempotency_key_required", Message: "This route needs an Idempotency-Key header",
	},
	gateway.InFlight: {
		Status: http.StatusConflict, Code: "idempotency_in_progress", Message: "A request with this Idempotency-Key is still in flight",
	},
	gateway.OutcomeUnknown: {
		Status: http.StatusConflict, Code: "idempotency_outcome_unknown",
		Message: "The outcome is unknown: a request with this Idempotency-Key may have run, but its answer was not seen",
	},
	gateway.NotReplayable: {
		Status: http.StatusConflict, Code: "idempotency_not_replayable",
	},
	gateway.KeyReused: {
		Status: http.StatusUnprocessableEntity, Code: answer.IdempotencyConflict,
		Message: "This Idempotency-Key was used with another method, host, path, query or body",
	},

	gateway.Contended: {
		Status: http.StatusServiceUnavailable, Code: answer.Contended, Message: "The quota is contended; the request was not passed on, retry shortly",
	},
	gateway.StoreUnavailable: {
		Status: http.StatusServiceUnavailable, Code: answer.StorageUnavailable, Message: "The store did not answer; the request was not passed on, retry it",
	},
	gateway.StoreCorrupt: {
		Status: http.StatusServiceUnavailable, Code: answer.StorageCorruption,
		Message: "The record of this Idempotency-Key cannot be read, so whether its request ran is unknown",
	},
}

func (x *exchange) problem(ruling gateway.Ruling) answer.Problem {
	problem := problems[ruling.Outcome]
	switch {
	case ruling.Outcome == gateway.Forbidden:
		return answer.Lacks(ruling.Detail)
	case ruling.Outcome == gateway.RateLimited && x.decision.Verdict.Degraded != nil:
		problem.Code = answer.Degraded
	}
	problem.Message = cmp.Or(ruling.Detail, problem.Message)
	return problem
}

func asJSON[T answer.Problem | answer.RateLimit](body T) string {
	text, _ := json.Marshal(body) // none of these types can fail
	return string(text)
}
