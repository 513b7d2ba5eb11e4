package httpapi

import (
	"net/http"

	"github.com/gate/gate/internal/answer"
)

// The codes that only this face gives.
const (
	notFound            answer.Code = "not_found"
	rateLimited         answer.Code = "rate_limited"
	profileNotPermitted answer.Code = "profile_not_permitted"
	requestTooLarge     answer.Code = "request_too_large"
	requestTimeout      answer.Code = "request_timeout"
	tooManyViewers      answer.Code = "too_many_viewers"
	draining            answer.Code = "draining"
)

// A refusal is an error that is meant for the caller.
type refusal struct { //nolint:errname // it is an answer first
	answer.Problem

	RetryAfter int64 `json:"retryAfter,omitzero"` // only the throttles give it
}

func (r *refusal) Error() string { return r.Message }

func problem(p answer.Problem) error { return &refusal{Problem: p} }

func refuse(status int, code answer.Code, message string) error {
	return problem(answer.Problem{Status: status, Code: code, Message: message})
}

func invalid(message string) error {
	return refuse(http.StatusBadRequest, answer.ValidationError, message)
}

// unavailable answers for a store that could not, and keeps the cause for the log.
func (c *call) unavailable(cause error, message string) error {
	c.degraded(cause)
	return refuse(http.StatusServiceUnavailable, answer.StorageUnavailable, message)
}
