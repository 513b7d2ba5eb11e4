package limits

import "time"

// A plan is what one swap would do: the next state, an answer for each waiter
// in the batch, and perhaps a lease.
type plan struct {
	next    state
	changed bool
	answers []Decision
	offer   *offer
}

// An offer is a lease in a swap. It is this replica's once a record lists it.
type offer struct {
	holding
	replaces leaseID // the lease whose rest it carries, if any
}

// plan decides for everyone who is waiting, against the view. It changes the
// entry only to stop spending a lease that the swap hands back.
func (e *entry) plan(now instant) plan {
	limit := e.limit
	if len(e.waiting) == 0 && !e.wantLease {
		limit.Refill = 0 // an idle replica's limit may be outdated, so the record's own rate holds
	}
	e.advance(limit, now)
	p := plan{next: e.view.clone(), changed: e.broken, answers: make([]Decision, len(e.waiting))}
	unspent := e.unspent()
	if h := e.lease; h != nil && !e.keepsLease(now) {
		h.frozen = true
		p.next.release(h.limit, h.id, h.left)
		// A spent lease still holds a bucket up; in a window it is harmless.
		p.changed = p.changed || unspent > 0 || e.id.algorithm.IsBucket() && e.view.lists(h.id)
		unspent = 0
	}
	for i, w := range e.waiting {
		p.next.advance(w.check.Limit, now)
		p.answers[i] = e.decide(&p, w, unspent, now)
	}
	if e.wantLease && !e.retired && (p.changed || !e.dry(now)) {
		e.planLease(&p, now)
	}
	return p
}

// keepsLease reports whether the lease can go on being spent during this swap.
// It cannot if any waiter's answer might depend on what is left of it.
func (e *entry) keepsLease(now instant) bool {
	h := e.lease
	if e.retired || !h.live(h.limit, now) || e.wantLease && (e.limit != h.limit || h.left > e.leaseSize(&e.view, now)) {
		return false
	}
	free := h.limit.Capacity - e.view.used
	for _, w := range e.waiting {
		c := &w.check
		switch {
		case w.errand != spend, c.Cost < 0:
			return false
		case c.Cost > 0 && (c.Limit != h.limit || e.need(&e.view, c, now) > free):
			return false
		}
		free -= c.Cost
	}
	return true
}

func (e *entry) decide(p *plan, w *waiter, unspent int64, now instant) Decision {
	s, c := &p.next, &w.check
	used, leak := s.used, s.leak
	defer func() { p.changed = p.changed || s.used != used || s.leak != leak }()

	switch {
	case w.errand == reset:
		*s, p.changed = state{}, true
		s.advance(c.Limit, now)
	case w.errand == giveBack:
		s.undo(c.Limit, w.receipt)
	case w.errand == settled:
	case c.Cost < 0:
		s.refund(c.Limit, -c.Cost)
	case c.Cost == 0:
		return s.look(c.Limit, unspent, now)
	default:
		return e.decideSpend(s, c, unspent, now)
	}
	return s.allow(c.Limit, unspent, now)
}

func (e *entry) decideSpend(s *state, c *Check, unspent int64, now instant) Decision {
	free, need := c.Limit.Capacity-s.used, e.need(s, c, now)
	charged := free >= need || c.Limit.ChargeRefusals && free >= 0
	if charged {
		s.charge(c.Limit, c.Cost, s.at)
	}
	if free < need {
		d := s.refuse(c.Limit, unspent, need, now)
		d.Charged = charged
		return d
	}
	d := s.allow(c.Limit, unspent, now)
	d.Charged, d.receipt = true, receipt{cost: c.Cost, at: s.at, until: s.at}
	return d
}

// leaseSize is what demand asks for, within this replica's share of the pool.
func (e *entry) leaseSize(s *state, now instant) int64 {
	share := s.leaseShare(leasePool(e.limit, e.limiter.config.LeasePercent), e.leaseID())
	return min(share, e.demand.over(s.leaseLife(e.limit), now))
}

// planLease adds a lease to the swap. What is left of a kept lease moves into
// the new one, so either record covers the spending that goes on meanwhile.
func (e *entry) planLease(p *plan, now instant) {
	s, limit := &p.next, e.limit
	life := s.leaseLife(limit)
	if leasePool(limit, e.limiter.config.LeasePercent) == 0 || e.demand.over(life, now) == 0 {
		return
	}
	size, end := e.leaseSize(s, now), s.at.add(life).truncate(time.Millisecond)
	var kept holding
	if h := e.lease; h != nil && !h.frozen {
		kept, end = *h, max(end, h.end)
	}
	fresh := max(0, min(size-kept.left, limit.Capacity-s.used))
	if kept.left+fresh < e.demand.cost {
		fresh = 0
	}
	extends := kept.left > 0 && end.since(kept.end) > life/2
	worthASwap := fresh > 0 && fresh >= size/4 || extends
	if !p.changed && !worthASwap || end <= s.at || kept.id == 0 && len(s.leases) >= maxLeases {
		return
	}

	if kept.id != 0 {
		e.lease.carried = true
		s.release(limit, kept.id, kept.left)
	}
	id := newLeaseID()
	s.grant(limit, lease{id: id, amount: kept.left + fresh, end: end})
	lead := min(life/4, max(minRenewalLead, renewalRoundTrips*e.limiter.store.RoundTrip()))
	until := now.add(end.since(s.at))
	p.changed, p.offer = true, &offer{replaces: kept.id, holding: holding{
		id: id, limit: limit, left: fresh, end: end, until: until,
		low:     int64(min(e.demand.perNanosecond(now)*float64(lead), float64(kept.left+fresh)/2)),
		renewAt: until.add(-lead),
	}}
}
