package quotas

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gate/gate/core/store"
)

// A call is a check, a reconcile or a reset on its way to the store.
type call struct {
	meters         []meter
	reservationKey store.Key    // empty for a reset
	reservation    store.Record // as last seen or written

	// decide makes the call's changes to a draft, and keeps its answer. It runs
	// again whenever the transaction loses.
	decide func(*draft) error
	// abandon, if set, marks a call that is worth nothing without its caller. It
	// runs if the last decision may stand and the caller will not hear of it.
	abandon func()

	deadline time.Time
	joined   []*lane // one for each meter, while it is under way
	stage    atomic.Int32
	err      error
	done     chan struct{}
}

// A call leaves its first stage once, for whichever of the others comes first.
const (
	awaited int32 = iota
	answered
	deserted
)

func (s *Service) newCall(meters []meter, reservationKey store.Key) *call {
	deadline := time.Now().Add(s.store.Timeout() - s.headStart())
	return &call{meters: meters, reservationKey: reservationKey, deadline: deadline, done: make(chan struct{})}
}

// headStart is how long before its caller a lane gives up on a call. Only the
// lane can say that nothing was written.
func (s *Service) headStart() time.Duration { return s.store.Timeout() / 20 }

// pointless reports whether nothing is lost by dropping the call.
func (c *call) pointless() bool { return c.abandon != nil && c.stage.Load() == deserted }

// await waits for a call. Its answer may be read only if this returns nil.
func (s *Service) await(ctx context.Context, c *call) error {
	if _, ok := store.Await(ctx, s.store.Timeout(), c.done); !ok && c.stage.CompareAndSwap(awaited, deserted) {
		return store.ErrTimeout
	}
	if c.err == nil && c.abandon != nil && ctx.Err() != nil {
		c.abandon()
		return store.ErrTimeout
	}
	return c.err
}
