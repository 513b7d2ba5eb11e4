package rules

import (
	"math"
	"sync/atomic"
)

// A Sum adds up costs. It has two halves, so that huge ones cannot wrap it.
type Sum struct{ high, low atomic.Uint64 }

func (s *Sum) add(cost int64) {
	if cost <= 0 {
		return
	}
	if high := uint64(cost) >> 32; high > 0 {
		s.high.Add(high)
	}
	s.low.Add(uint64(cost) & math.MaxUint32)
}

// Value is the sum so far.
func (s *Sum) Value() float64 { return float64(s.high.Load())*(1<<32) + float64(s.low.Load()) }

// Labels name a Series by its domain and the first two levels of its rules.
type Labels struct{ Domain, Key1, Key2 string }

// A Series is the cost that some rules have seen, split as envoyproxy/ratelimit splits it.
type Series struct {
	Labels
	Total    Sum
	Within   Sum // of descriptors that were not over
	Near     Sum // the part between the near ratio and the limit
	Over     Sum // the part above the limit
	Shadow   Sum // the same, of rules in shadow mode
	Refunded Sum

	// owner is the labels that its rule has without a request's values.
	owner Labels
}

func (s *Series) count(status *Status, nearRatio float64) {
	cost := status.Cost
	if cost < 0 {
		s.Refunded.add(-cost)
		return
	}
	s.Total.add(cost)
	if status.Limit == nil {
		return
	}
	capacity := status.Limit.counting.Capacity
	if status.Charged {
		// The nudge keeps 0.29 of 100 from rounding down to 28.
		near := int64(float64(capacity) * nearRatio * (1 + 1e-15))
		s.Near.add(min(status.Used, capacity) - max(status.Used-cost, near))
	}
	if status.Allowed {
		s.Within.add(cost)
		return
	}
	if status.Charged {
		cost = min(cost, status.Used-capacity)
	}
	s.Over.add(cost)
	if status.Rule.Shadow {
		s.Shadow.add(cost)
	}
}
