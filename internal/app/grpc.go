package app

import "context"

type grpcParts struct{}

func (a *app) openGRPC(context.Context) error { return nil }
