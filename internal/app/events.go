package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/events"
	"github.com/gate/gate/internal/readiness"
)

type eventParts struct {
	events       *events.Bus
	kinesisProbe readiness.Probe
}

func (a *app) openEvents(context.Context) error {
	a.events = events.NewBus(time.Now)
	a.kinesisProbe = readiness.Probe{Name: "kinesis", Check: func(context.Context) error { return nil }}
	a.background(a.events.Run)
	return nil
}
