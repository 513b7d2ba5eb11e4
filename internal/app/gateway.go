package app

import "context"

type gatewayParts struct{}

func (a *app) openGateway(context.Context) error { return nil }
