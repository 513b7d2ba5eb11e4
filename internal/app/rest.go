package app

import "context"

func (a *app) openREST(context.Context) error { return nil }
