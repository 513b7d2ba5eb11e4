package telemetry

import "net/http"

// An Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Allowed      Outcome = iota // any success, shadow mode included
	Limited                     // a rate limit, a quota or an auth throttle
	Unauthorized                // no key, or a bad one
	Forbidden                   // a good key that lacks something
	Invalid                     // bad input, or no such route
	Conflict                    // an idempotency key or a reservation in the wrong state
	Replayed                    // answered with a stored response
	Unavailable                 // the store could not answer, or Gate shed the call
	Failed                      // a fault in Gate
)

var outcomeNames = [...]string{
	"allowed", "limited", "unauthorized", "forbidden", "invalid", "conflict", "replayed", "unavailable", "failed",
}

func (o Outcome) String() string { return outcomeNames[o] }

// OutcomeOf reads the HTTP status of one of Gate's own answers.
func OutcomeOf(status int) Outcome {
	switch {
	case status < http.StatusBadRequest:
		return Allowed
	case status == http.StatusTooManyRequests:
		return Limited
	case status == http.StatusUnauthorized:
		return Unauthorized
	case status == http.StatusForbidden:
		return Forbidden
	case status == http.StatusConflict:
		return Conflict
	case status < http.StatusInternalServerError:
		return Invalid
	case status == http.StatusServiceUnavailable:
		return Unavailable
	default:
		return Failed
	}
}
