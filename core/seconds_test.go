package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gate/gate/core"
)

func TestWaitsRoundUp(t *testing.T) {
	for _, row := range []struct {
		wait           time.Duration
		seconds, retry int64
	}{
		{0, 0, 1},
		{time.Nanosecond, 1, 1},
		{time.Second, 1, 1},
		{time.Second + time.Nanosecond, 2, 2},
	} {
		require.Equal(t, row.seconds, core.Seconds(row.wait), row.wait)
		require.Equal(t, row.retry, core.RetrySeconds(row.wait), row.wait)
	}
}
