// Package gateway decides the requests that a proxy asks about: which route they
// are on, who sends them, and what they are charged. It claims their idempotency
// keys, reserves their LLM tokens, and settles both once it hears how they ended.
package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/gate/gate/core/buckets"
	"github.com/gate/gate/core/events"
	"github.com/gate/gate/core/keys"
	"github.com/gate/gate/core/policy"
)

// Config is what a Service decides with.
type Config struct {
	// Policy returns the policy now in force.
	Policy  func() *policy.Policy
	Ring    *keys.Ring
	Buckets *buckets.Service
	Events  *events.Bus
}

// A Service decides for the gateway. It holds no state, so any replica can
// settle what another began.
type Service struct {
	config Config
}

// New returns a Service.
func New(config Config) *Service { return &Service{config: config} }

// A call is one request on its way to a Decision.
type call struct {
	*Decision
	service *Service
	policy  *policy.Policy
	request *Request
}

// Decide fills in d for a request.
func (s *Service) Decide(ctx context.Context, request *Request, d *Decision) {
	*d = Decision{Shadowed: d.Shadowed[:0], KeyHeaders: d.KeyHeaders[:0]}
	c := call{Decision: d, service: s, policy: s.config.Policy(), request: request}
	if c.route() && c.admit() && c.charge(ctx) {
		d.Outcome = Allowed
	}
}

func (c *call) route() bool {
	if name := c.request.RouteName; name != "" {
		if c.Route = c.policy.Named(name); c.Route == nil {
			return c.refuse(Misconfigured, fmt.Sprintf("the proxy names the route %q, which the policy lacks", name))
		}
		return true
	}
	var err error
	switch c.Route, err = c.policy.Route(c.request.target()); {
	case err == nil:
		return true
	case errors.Is(err, policy.ErrLongPath):
		return c.refuse(PathTooLong, err.Error())
	default:
		return c.refuse(BadRequest, err.Error())
	}
}
