package quotas

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gate/gate/core/store"
)

// After committing several calls, a lane writes nothing for this long. One that
// went straight on would starve the other replicas.
const (
	minPause = 10 * time.Millisecond
	maxPause = 30 * time.Millisecond
)

// A flight serves one lane until it is empty. It outlives callers that give up.
type flight struct {
	*Service
	batch []*call
	// trouble is why a call runs out of time: how the store last failed, or else
	// that it is crowded.
	trouble error
}

func (s *Service) fly(l *lane) {
	f := flight{Service: s, trouble: ErrContended}
	for {
		tooLate := f.tooLate()
		if f.batch = s.lanes.take(l, tooLate); len(f.batch) == 0 {
			return
		}
		if f.prune(tooLate); len(f.batch) > 0 && f.serve() > 1 {
			// The next batch begins with a read, which is part of the pause.
			read := min(s.store.RoundTrip(), minPause)
			_ = store.Pause(context.Background(), minPause-read, maxPause-read)
		}
	}
}

// tooLate is the last deadline for which a swap is not worth sending: it would
// be cut off, and its outcome left unknown.
func (f *flight) tooLate() time.Time {
	return time.Now().Add(min(2*f.store.RoundTrip(), f.store.Timeout()/10))
}

// prune ends the calls that have no caller or no time left.
func (f *flight) prune(tooLate time.Time) {
	f.batch = slices.DeleteFunc(f.batch, func(c *call) bool {
		switch {
		case c.pointless():
			f.lanes.finish(c, store.ErrTimeout)
		case !c.deadline.After(tooLate):
			f.fail(c, f.trouble)
		default:
			return false
		}
		return true
	})
}

func (f *flight) fail(c *call, err error) {
	if errors.Is(err, ErrContended) {
		f.Stats.Contended.Add(1)
	}
	f.lanes.finish(c, err)
}

// serve ends every call in the batch, and returns how many it committed.
func (f *flight) serve() (committed int) {
	for len(f.batch) > 0 {
		committed, err := f.transact()
		if err == nil {
			f.trouble = ErrContended
			return committed
		}
		if f.trouble = err; errors.Is(err, store.ErrBusy) {
			f.trouble = ErrContended
		}
		f.batch = slices.DeleteFunc(f.batch, func(c *call) bool {
			if !c.persistent {
				f.fail(c, f.trouble)
			}
			return !c.persistent
		})
		if len(f.batch) > 0 {
			_ = store.Pause(context.Background(), minPause, maxPause)
			f.prune(f.tooLate())
		}
	}
	return 0
}

// transact reads the batch's counters, then decides and swaps until a swap wins.
// It leaves in the batch the calls that an error has stopped.
func (f *flight) transact() (committed int, err error) {
	last := slices.MaxFunc(f.batch, func(a, b *call) int { return a.deadline.Compare(b.deadline) })
	ctx, cancel := context.WithDeadline(context.Background(), last.deadline)
	defer cancel()
	stored, err := f.read(ctx)
	if err != nil {
		return 0, err
	}
	f.trouble = ErrContended
	for f.prune(f.tooLate()); len(f.batch) > 0; f.prune(f.tooLate()) {
		d := newDraft(stored, f.now())
		errs := make([]error, len(f.batch))
		for i, c := range f.batch {
			errs[i] = c.decide(d)
		}
		writes := d.writes()
		if len(writes) > 0 {
			err := f.store.Swap(ctx, writes...)
			if lost, ok := errors.AsType[*store.LostError](err); ok {
				maps.Copy(stored, lost.Current)
				continue
			}
			if err != nil {
				return 0, err
			}
			f.Stats.Transactions.Add(1)
			f.Stats.Corrupt.Add(d.repaired)
			committed = len(f.batch)
		}
		for _, write := range writes {
			stored[write.Key] = write.Record
		}
		for i, c := range f.batch {
			c.reservation = stored[c.reservationKey]
			f.lanes.finish(c, errs[i])
		}
		break
	}
	return committed, nil
}

// read returns the batch's counters from the store, and its reservations as
// their calls know them.
func (f *flight) read(ctx context.Context) (map[store.Key]store.Record, error) {
	stored := map[store.Key]store.Record{}
	var keys []store.Key
	for _, c := range f.batch {
		for _, m := range c.meters {
			keys = append(keys, m.key)
		}
		stored[c.reservationKey] = c.reservation
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	records, err := f.store.Read(ctx, keys...)
	for i, record := range records {
		stored[keys[i]] = record
	}
	return stored, err
}
