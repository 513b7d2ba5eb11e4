package app

import "context"

type eventParts struct{}

func (a *app) openEvents(context.Context) error { return nil }
