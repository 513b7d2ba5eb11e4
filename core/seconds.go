package core

import "time"

// Seconds is a wait in whole seconds, rounded up so that nobody comes back early.
func Seconds(wait time.Duration) int64 { return int64((wait + time.Second - 1) / time.Second) }

// RetrySeconds is a wait as Retry-After gives it: rounded up, and at least 1.
func RetrySeconds(wait time.Duration) int64 { return max(1, Seconds(wait)) }
