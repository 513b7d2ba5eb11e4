package store

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"
)

// maxHeadStart is ample for an answer to reach a caller on the same network.
const maxHeadStart = 50 * time.Millisecond

// Patience says how long a caller can wait for the store: limit at most, and
// short enough of its own deadline that an answer without the store still
// reaches it in time.
func Patience(ctx context.Context, limit time.Duration) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return limit
	}
	left := time.Until(deadline)
	return min(limit, left-min(left/5, maxHeadStart))
}

// Random returns a number from 0 to n-1, for jitter and IDs. It draws from
// crypto/rand because a test can seed that, and so replay a whole run.
func Random[T ~int64](n T) T {
	var bits [8]byte
	_, _ = rand.Read(bits[:]) // it never fails
	return T(binary.LittleEndian.Uint64(bits[:]) % uint64(n))
}

// Pause waits a random time from least to most, so that replicas that collided
// do not collide again. It returns the context's error if that ends first.
func Pause(ctx context.Context, least, most time.Duration) error {
	timer := time.NewTimer(least + Random(most-least+1))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
