package store_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gate/gate/core/store"
)

// Few letters, so that parts often differ only in where they are cut.
var trickyParts = rapid.SliceOfN(rapid.StringOfN(rapid.SampledFrom([]rune("a/%2F#é")), 0, 40, -1), 0, 4)

func TestNoTwoInputsSpellOneKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := trickyParts.Draw(t, "a"), trickyParts.Draw(t, "b")
		require.Equal(t, slices.Equal(a, b), store.NewKey("k", a...) == store.NewKey("k", b...))

		joined := strings.Join(a, "/")
		require.Equal(t, len(a) == 1, store.NewKey("k", a...) == store.NewKey("k", joined))
	})
}

func TestAKeyReadsBack(t *testing.T) {
	key := store.NewKey("bucket", "acme", "a/b 100%", "\xff", "")
	require.Equal(t, store.Key("bucket/acme/a%2Fb%20100%25/%FF/"), key)
	require.Equal(t, store.Kind("bucket"), key.Kind())
	require.Equal(t, []string{"acme", "a/b 100%", "\xff", ""}, key.Parts())
}

func TestLongKeysAreHashed(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	a, b := store.NewKey("bucket", "acme", long+"a"), store.NewKey("bucket", "acme", long+"b")
	require.NotEqual(t, a, b)
	require.LessOrEqual(t, len(a), 128)
	require.Equal(t, "acme", a.Parts()[0])
}
