package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/events"
)

type eventParts struct{ events *events.Bus }

func (a *app) openEvents(context.Context) error {
	a.events = events.NewBus(time.Now)
	a.background(a.events.Run)
	return nil
}
