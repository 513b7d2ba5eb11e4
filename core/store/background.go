package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrTimeout is what a caller gets that stops waiting for the store.
var ErrTimeout = errors.New("the store did not answer in time")

// Background runs store calls that go on after their caller has left. The zero
// value is ready.
type Background struct{ running atomic.Int64 }

// Go runs f in a goroutine of its own.
func (b *Background) Go(f func()) {
	b.running.Add(1)
	go func() {
		defer b.running.Add(-1)
		f()
	}()
}

// Wait returns once nothing runs, or when ctx ends. Go may be called meanwhile.
func (b *Background) Wait(ctx context.Context) {
	const poll = 5 * time.Millisecond
	for b.running.Load() > 0 && Pause(ctx, poll, poll) == nil {
		continue
	}
}

// Await receives from c for as long as Patience allows and ctx lasts.
func Await[T any](ctx context.Context, limit time.Duration, c <-chan T) (value T, ok bool) {
	timer := time.NewTimer(Patience(ctx, limit))
	defer timer.Stop()
	select {
	case value = <-c:
		return value, true
	case <-timer.C:
	case <-ctx.Done():
	}
	return value, false
}
