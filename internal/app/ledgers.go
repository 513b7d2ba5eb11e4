package app

import "context"

type ledgerParts struct{}

func (a *app) openLedgers(context.Context) error { return nil }
