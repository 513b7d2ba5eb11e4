package limits

// In these, unspent is what the state counts as used but the deciding replica
// still holds, and so can report as remaining.

func (s *state) allow(limit Limit, unspent int64, now instant) Decision {
	used := max(0, s.used-unspent)
	return Decision{
		Allowed:    true,
		Used:       used,
		Remaining:  max(0, limit.Capacity-used),
		At:         now.time(),
		ResetAfter: s.wait(limit, used),
	}
}

// refuse tells the caller to come back when need is free.
func (s *state) refuse(limit Limit, unspent, need int64, now instant) Decision {
	d := s.allow(limit, unspent, now)
	d.Allowed = false
	d.RetryAfter = s.wait(limit, need-(limit.Capacity-d.Used))
	if s.leasesBlock(limit, need) {
		d.RetryAfter = max(d.RetryAfter, s.leasesGone().since(s.at)+s.wait(limit, s.leased()))
	}
	return d
}

// look answers a check that costs nothing.
func (s *state) look(limit Limit, unspent int64, now instant) Decision {
	if s.used-unspent > limit.Capacity {
		return s.refuse(limit, unspent, 0, now)
	}
	return s.allow(limit, unspent, now)
}

// leasesBlock reports whether need would fit a bucket but for the leases, which
// do not drain.
func (s *state) leasesBlock(limit Limit, need int64) bool {
	return limit.Algorithm.IsBucket() && need <= limit.Capacity && need > limit.Capacity-s.leased()
}
