package limits

import (
	"context"

	"github.com/gate/gate/core/store"
)

// Stored returns the algorithms under which the store has a record for a key.
func (l *Limiter) Stored(ctx context.Context, key store.Key) ([]Algorithm, error) {
	names := make([]store.Key, len(algorithmNames))
	for i := range names {
		names[i] = recordID{key: key, algorithm: Algorithm(i)}.storeKey()
	}
	records, err := l.store.Read(ctx, names...)
	if err != nil {
		return nil, err
	}
	var stored []Algorithm
	for i, record := range records {
		if record.Exists() {
			stored = append(stored, Algorithm(i))
		}
	}
	return stored, nil
}
