package simstore

import (
	"math/rand/v2"
	"time"
)

// Stir takes about d to make a few random changes: it steps clocks within
// maxSkew of the true time, draws new faults, sweeps, and crashes replicas other
// than the first.
func (w *World) Stir(r *rand.Rand, replicas []*Replica, maxSkew, d time.Duration) {
	const changes = 8
	for range changes {
		time.Sleep(Between(r, 0, 2*d/changes))
		switch replica := replicas[r.IntN(len(replicas))]; r.IntN(changes) {
		case 0:
			w.SetFaults(RandomFaults(r))
		case 1:
			w.Sweep()
		case 2:
			if replica != replicas[0] {
				replica.Crash()
			}
		default:
			replica.SetSkew(Between(r, -maxSkew, maxSkew))
		}
	}
}
