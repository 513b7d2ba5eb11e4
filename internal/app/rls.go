package app

import "context"

type rlsParts struct{}

func (a *app) openRLS(context.Context) error { return nil }
