package keys

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFullTableStaysBoundedAndStillCatchesAGuesser(t *testing.T) {
	const size, guesser = 1000, -1
	now := time.Now()
	guesses := newMinutes[int](20, size, func() time.Time { return now })
	for source := range 20 * size {
		guesses.take(source)
	}
	guesses.table.CleanUp()
	assert.LessOrEqual(t, guesses.table.EstimatedSize(), size)

	for range 20 {
		assert.Zero(t, guesses.take(guesser))
	}
	assert.Equal(t, time.Minute, guesses.wait(guesser))
}
