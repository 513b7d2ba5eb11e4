package app

import "context"

type keyParts struct{}

func (a *app) openKeys(context.Context) error { return nil }
