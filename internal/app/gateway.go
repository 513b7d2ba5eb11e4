package app

import (
	"context"

	"github.com/gate/gate/core/gateway"
	"github.com/gate/gate/core/rules"
	"github.com/gate/gate/extauthz"
)

type gatewayParts struct {
	gateway *gateway.Service
	reports func(context.Context, *rules.Request)
}

func (a *app) openGateway(context.Context) error {
	a.gateway = gateway.New(gateway.Config{Policy: a.policy.Load, Ring: a.ring, Buckets: a.buckets, Events: a.events})
	extauthz.Register(a.grpc, a.gateway, a.telemetry.Gateway)
	return nil
}
