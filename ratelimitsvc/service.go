// Package ratelimitsvc is Envoy's RateLimitService, over gRPC and as
// envoyproxy/ratelimit's /json. It translates; core/rules decides.
package ratelimitsvc

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gate/gate/core/events"
	"github.com/gate/gate/core/rules"
	"github.com/gate/gate/internal/grpcserver"
	"github.com/gate/gate/internal/telemetry"
)

const methodName = "ShouldRateLimit"

var (
	// No client of Envoy's can cause these two: it never makes such a call.
	errNoDomain      = errors.New("rate limit domain must not be empty")
	errNoDescriptors = errors.New("rate limit descriptor list must not be empty")

	errUnavailable = status.Error(codes.Unavailable, "the rate-limit store could not answer")
)

// Config is what a Service works with.
type Config struct {
	Rules *rules.Service
	// Reports takes the calls in rules.ReportDomain.
	Reports func(context.Context, *rules.Request)
	Headers Headers
	// Echo returns each request, and its rules' metadata, as dynamic metadata.
	Echo      bool
	Events    *events.Bus
	Telemetry *telemetry.Face
}

// Headers says who is told of the tightest limit, and under which names.
type Headers struct {
	ToClient, ToBackend     bool
	Limit, Remaining, Reset string
}

// A Service answers rate-limit calls. It is also the prometheus.Collector of its series.
type Service struct {
	config Config
	calls  sync.Pool

	grpcCalls, invalid, unavailable atomic.Uint64
}

// A call is the memory that one request needs.
type call struct {
	request request
	reply   reply
}

// A call that has grown beyond this many descriptors or entries is not reused.
const maxPooled = 64

// New returns a Service.
func New(config Config) *Service {
	return &Service{config: config, calls: sync.Pool{New: func() any { return new(call) }}}
}

// Register puts the service on a server that has grpcserver's codec.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: rlsv3.RateLimitService_ServiceDesc.ServiceName,
		Metadata:    rlsv3.RateLimitService_ServiceDesc.Metadata,
		Methods:     []grpc.MethodDesc{{MethodName: methodName, Handler: s.handle}},
	}, nil)
}

//nolint:revive // grpc.MethodHandler has the context second
func (s *Service) handle(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	s.grpcCalls.Add(1)
	c := s.calls.Get().(*call)
	defer s.release(c)
	if err := decode(&c.request); err != nil {
		return nil, err
	}
	if err := s.answer(ctx, c, s.config.Telemetry.BeginGRPC(ctx)); err != nil {
		return nil, err
	}
	return grpcserver.Encode(&c.reply), nil
}

func (s *Service) release(c *call) {
	if len(c.request.entries) <= maxPooled && len(c.request.Descriptors) <= maxPooled {
		s.calls.Put(c)
	}
}

// answer fills in c's reply, and ends the record of the call.
func (s *Service) answer(ctx context.Context, c *call, record telemetry.Call) error {
	request, reply := &c.request.Request, &c.reply
	if err := validate(request); err != nil {
		s.invalid.Add(1)
		record.End(telemetry.Invalid)
		return err
	}
	if request.Domain == rules.ReportDomain {
		s.config.Reports(ctx, request)
		reply.Pass(request)
	} else {
		s.config.Rules.Decide(ctx, request, &reply.Verdict)
	}
	s.tally(&reply.Verdict)
	if reply.StoreErr != nil {
		record.Degraded(ctx, reply.StoreErr)
	}
	if reply.Undecided() {
		s.unavailable.Add(1)
		record.End(telemetry.Unavailable)
		return errUnavailable
	}

	reply.headers, reply.tightest, reply.echo = &s.config.Headers, nil, nil
	if reply.headers.ToClient || reply.headers.ToBackend {
		reply.tightest = s.config.Rules.Tightest(&reply.Verdict)
	}
	if s.config.Echo && len(reply.Statuses) > 0 {
		reply.echo = echo(request, &reply.Verdict)
	}
	if len(reply.Statuses) > 0 && reply.Statuses[0].Rule != nil {
		record.Describe("", reply.Statuses[0].Name())
	}
	if reply.Reason == "" {
		record.End(telemetry.Allowed)
		return nil
	}
	reply.refusal = refusalOf(ctx, request, &reply.Verdict)
	record.Refused(reply.refusal)
	record.End(telemetry.Limited)
	return nil
}

func validate(request *rules.Request) error {
	switch {
	case request.Domain == "":
		return errNoDomain
	case len(request.Descriptors) == 0:
		return errNoDescriptors
	}
	return nil
}

// tally adds each counted descriptor to its bucket's summary.
func (s *Service) tally(v *rules.Verdict) {
	if !s.config.Events.Listening() {
		return
	}
	for i := range v.Statuses {
		status := &v.Statuses[i]
		if status.Key == "" {
			continue
		}
		passed := v.Reason == "" && !v.Undecided()
		s.config.Events.Tally(events.Subject{Face: events.RLS, Rule: status.Name(), Bucket: status.Key}, events.Mark{
			Allowed:  passed,
			Shadowed: passed && status.Over() && (v.Shadowed || status.Rule.Shadow),
			Degraded: status.Failed,
			Cost:     status.Cost,
		})
	}
}
