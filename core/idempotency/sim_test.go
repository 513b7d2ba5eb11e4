package idempotency

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/core/store/simstore"
	"github.com/gate/gate/internal/memstore"
)

var (
	errNotLinearizable = errors.New("a key's history is not linearizable")
	errReopened        = errors.New("a completed key was written before it expired")
)

// A plant is a bug put in from outside. The zero value is none.
type plant struct {
	backing func(simstore.Backing) simstore.Backing
	replica func(store.Store) store.Store
}

// A simulation is a few clients racing for two keys through 1 to 8 replicas.
type simulation struct {
	maxSkew  time.Duration
	services []*Service
	claims   atomic.Int64

	mu      sync.Mutex
	history [2][]porcupine.Operation
}

func (p plant) simulate(t *testing.T, seed uint64) error {
	r := simstore.Rand(seed, 0)
	var backing simstore.Backing = &memstore.Store{}
	if p.backing != nil {
		backing = p.backing(backing)
	}
	world := simstore.New(seed, backing)
	world.SetFaults(simstore.RandomFaults(r))
	s := &simulation{maxSkew: time.Duration(r.IntN(3)) * 200 * time.Millisecond}
	var reopened error
	world.OnApply(func(a simstore.Applied) {
		before, _ := decodeRecord(a.Before[0])
		if (before.State == Completed || before.State == Unreplayable) && time.Now().Add(s.maxSkew).Before(before.ExpiresAt) {
			reopened = fmt.Errorf("%w: %s", errReopened, a.Writes[0].Key)
		}
	})
	replicas := make([]*simstore.Replica, 1+r.IntN(8))
	for i := range replicas {
		replicas[i] = world.Replica()
		var path store.Store = replicas[i]
		if p.replica != nil {
			path = p.replica(path)
		}
		s.services = append(s.services, newTestService(path, replicas[i].Now))
	}
	for round := range uint64(2) {
		var clients sync.WaitGroup
		for client := range uint64(4) {
			clients.Go(func() { s.client(t.Context(), simstore.Rand(seed, 1+4*round+client)) })
		}
		world.Stir(r, replicas, s.maxSkew, time.Second)
		clients.Wait()
		time.Sleep(store.Grace + time.Minute)
		world.Sweep()
	}
	world.Settle()
	for key, history := range s.history {
		if !porcupine.CheckOperations(model, history) {
			return errors.Join(reopened, fmt.Errorf("%w: key %d", errNotLinearizable, key))
		}
	}
	return reopened
}

// A client ends its own claims, mostly, and sometimes late or twice.
func (s *simulation) client(ctx context.Context, r *rand.Rand) {
	var key, number int
	var id ClaimID
	for step, holding := 0, false; step < 6; step++ {
		time.Sleep(simstore.Between(r, 0, []time.Duration{10 * time.Millisecond, 600 * time.Millisecond}[r.IntN(2)]))
		ctx, cancel := context.WithTimeout(ctx, []time.Duration{15 * time.Millisecond, time.Minute}[min(r.IntN(8), 1)])
		service, began := s.services[r.IntN(len(s.services))], time.Now()
		if !holding && r.IntN(4) > 0 {
			k := r.IntN(len(s.history))
			a, issued := s.check(ctx, r, service, k)
			if s.note(k, a, began); issued != "" {
				key, number, id, holding = k, a.claim, issued, true
			}
		} else {
			a := act{kind: []State{Completed, Released, Released, Unreplayable, Unknown}[r.IntN(5)], claim: number}
			s.note(key, end(ctx, r, service, simRef(key), id, a), began)
			holding = false
		}
		cancel()
	}
}

func simRef(key int) Ref { return Ref{Space: store.GatewaySpace, Key: fmt.Sprint(key)} }

func (s *simulation) check(ctx context.Context, r *rand.Rand, service *Service, key int) (act, ClaimID) {
	ttl := []int64{1, 2, 60, 3600}[r.IntN(4)]
	a := act{
		kind: Pending, claim: int(s.claims.Add(1)), ttl: time.Duration(ttl) * time.Second,
		fingerprint: []Fingerprint{"", "a", "a", "b"}[r.IntN(4)], rerun: r.IntN(2) == 0,
	}
	req := Request{Ref: simRef(key), Fingerprint: a.fingerprint, TTLSeconds: &ttl}
	if a.rerun {
		req.RerunAfter = simRerunAfter
	}
	answer, err := service.Check(ctx, req)
	if a.status, a.failed = answer.Status, err != nil; answer.Response != nil {
		a.body = answer.Response.Body
	}
	if errors.Is(err, store.ErrCorrupt) {
		a.failed = false // nothing here damages a record, so no model accepts this
	}
	return a, answer.ClaimID
}

func end(ctx context.Context, r *rand.Rand, service *Service, ref Ref, id ClaimID, a act) act {
	if r.IntN(5) == 0 {
		id, a.claim = AnyClaim, 0
	}
	var result Result
	var err error
	switch a.kind {
	case Completed:
		a.body = strings.Repeat(fmt.Sprint(r.Uint64()), 1+100*r.IntN(2))
		result, err = service.Complete(ctx, ref, id, Response{Body: a.body})
	case Unreplayable:
		result, err = service.CompleteUnreplayable(ctx, ref, id, 200)
	case Unknown:
		result, err = service.MarkUnknown(ctx, ref, id)
	default:
		result, err = service.Fail(ctx, ref, id)
	}
	a.applied, a.failed = result == Applied, err != nil
	return a
}

// note adds a call that has just returned to its key's history.
func (s *simulation) note(key int, a act, began time.Time) {
	ended := time.Now()
	if a.failed {
		ended = ended.Add(time.Minute) // by when all that it began is over
	}
	a.earliest, a.latest = began.Add(-s.maxSkew-time.Millisecond), ended.Add(s.maxSkew)
	s.mu.Lock()
	defer s.mu.Unlock()
	op := porcupine.Operation{Input: a, Call: began.UnixNano(), Return: ended.UnixNano()}
	s.history[key] = append(s.history[key], op)
	if a.failed && a.kind == Pending {
		a.kind = Unclaimed
		op.Input = a
		s.history[key] = append(s.history[key], op)
	}
}

func TestSimulation(t *testing.T) { simstore.Run(t, plant{}.simulate) }

// A silentResender resends as the AWS SDK does by default, so that a swap can
// lose to itself and not know.
type silentResender struct{ store.Store }

func (s silentResender) Swap(ctx context.Context, writes ...store.Write) error {
	if err := s.Store.Swap(ctx, writes...); !errors.Is(err, store.ErrUnknown) {
		return err
	}
	return s.Store.Swap(ctx, writes...)
}

func TestCheckersCatchPlantedBugs(t *testing.T) {
	unconditional := plant{backing: func(b simstore.Backing) simstore.Backing { return simstore.Unconditional{Backing: b} }}
	resending := plant{replica: func(s store.Store) store.Store { return silentResender{s} }}
	for name, row := range map[string]struct {
		plant
		want error
	}{
		"a skipped condition gives two winners": {unconditional, errNotLinearizable},
		"a skipped condition reopens a key":     {unconditional, errReopened},
		"a silent resend loses to itself":       {resending, errNotLinearizable},
	} {
		t.Run(name, func(t *testing.T) {
			simstore.Catches(t, row.want, row.simulate)
		})
	}
}
