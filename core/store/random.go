package store

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"
)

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
