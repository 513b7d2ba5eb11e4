package rules

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// These stand where a rule's first level would.
	overrideLabel = "_override"
	overflowLabel = "_other"
	// maxLabel is the most bytes of one level that a label keeps.
	maxLabel = 256
)

// MeterConfig shapes the per-rule series.
type MeterConfig struct {
	// MaxSeries caps them, but for one more in each domain that takes the
	// overflow. Those that hold a request's values get half at most, and then
	// count under their rule's own.
	MaxSeries int
	// NearRatio is the share of a limit above which cost counts as near it.
	NearRatio float64
	// ReplaceDots turns every dot in a label into an underscore.
	ReplaceDots bool
}

// A meter keeps the series from one Set to the next.
type meter struct {
	config MeterConfig

	mu        sync.RWMutex
	series    map[Labels]*Series
	valued    int // how many of them hold a request's values
	unmatched map[string]*atomic.Uint64
}

// metered is a Set with its series at hand.
type metered struct {
	*Set
	meter     *meter
	series    []atomic.Pointer[Series] // by rule, from its first use
	unmatched []*atomic.Uint64         // by domain
}

// adopt drops the series that set has no rule for.
func (m *meter) adopt(set *Set) *metered {
	live := &metered{
		Set: set, meter: m,
		series: make([]atomic.Pointer[Series], len(set.rules)), unmatched: make([]*atomic.Uint64, len(set.domains)),
	}
	owners := map[Labels]bool{}
	for _, rule := range set.rules {
		owners[m.labels(rule, nil)] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	unmatched := map[string]*atomic.Uint64{}
	for name, d := range set.domains {
		owners[Labels{Domain: name, Key1: overrideLabel}], owners[Labels{Domain: name, Key1: overflowLabel}] = true, true
		unmatched[name] = m.unmatched[name]
		if unmatched[name] == nil {
			unmatched[name] = new(atomic.Uint64)
		}
		live.unmatched[d.index] = unmatched[name]
	}
	kept := map[Labels]*Series{}
	m.valued = 0
	for labels, series := range m.series {
		if owners[labels] {
			series.owner, kept[labels] = labels, series
		} else if owners[series.owner] {
			kept[labels] = series
			m.valued++
		}
	}
	m.series, m.unmatched = kept, unmatched
	return live
}

func (l *metered) count(status *Status, entries []Entry) {
	if rule := status.Rule; rule != nil && !rule.Unlimited {
		l.seriesFor(rule, entries).count(status, l.meter.config.NearRatio)
	}
}

func (l *metered) seriesFor(rule *Rule, entries []Entry) *Series {
	m := l.meter
	if rule.valued {
		if series := m.valuedSeries(rule, m.labels(rule, entries)); series != nil {
			return series
		}
	}
	if rule.steps == nil {
		return m.ownSeries(rule)
	}
	series := l.series[rule.index].Load()
	if series == nil {
		series = m.ownSeries(rule)
		l.series[rule.index].Store(series)
	}
	return series
}

// valuedSeries returns nil if there is no room for another.
func (m *meter) valuedSeries(rule *Rule, labels Labels) *Series {
	room := func() bool { return m.valued < m.config.MaxSeries/2 && len(m.series) < m.config.MaxSeries }
	m.mu.RLock()
	series, mayAdd := m.series[labels], room()
	m.mu.RUnlock()
	if series != nil || !mayAdd {
		return series
	}
	owner := m.labels(rule, nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.series[labels] == nil && room() {
		// The labels may be views of a request's whole buffer.
		labels.Key1, labels.Key2 = strings.Clone(labels.Key1), strings.Clone(labels.Key2)
		m.series[labels] = &Series{Labels: labels, owner: owner}
		m.valued++
	}
	return m.series[labels]
}

func (m *meter) ownSeries(rule *Rule) *Series {
	labels := m.labels(rule, nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.series[labels] == nil && len(m.series) >= m.config.MaxSeries {
		labels = Labels{Domain: labels.Domain, Key1: overflowLabel}
	}
	if m.series[labels] == nil {
		m.series[labels] = &Series{Labels: labels, owner: labels}
	}
	return m.series[labels]
}

// labels names a rule's series, with the values that it asks for if there are entries.
func (m *meter) labels(rule *Rule, entries []Entry) Labels {
	if rule.steps == nil && len(entries) == 0 {
		return Labels{Domain: rule.domain.Name, Key1: overrideLabel}
	}
	var levels [2]string
	for i := range min(len(levels), max(len(rule.steps), len(entries))) {
		if entries != nil && rule.namesValue(i, entries[i]) {
			levels[i] = m.spell(Entry{entries[i].Key, rule.countedValue(i, entries[i])})
		} else {
			levels[i] = m.spell(rule.steps[i].Entry)
		}
	}
	return Labels{rule.domain.Name, levels[0], levels[1]}
}

// namesValue reports whether the ith level's label takes anything from the request.
func (r *Rule) namesValue(i int, e Entry) bool {
	return r.steps == nil || (r.DetailedMetric || r.steps[i].ValueToMetric) && r.steps[i].Entry != e
}

var (
	ipv4       = regexp.MustCompile(`\d{1,3}(\.\d{1,3}){3}`)
	separators = strings.NewReplacer(":", "_", "|", "_")
)

func underscoreDots(text string) string { return strings.ReplaceAll(text, ".", "_") }

// spell gives a level the label that envoyproxy/ratelimit does.
func (m *meter) spell(e Entry) string {
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxLabel)], "\uFFFD") }
	e.Key, e.Value = clip(e.Key), clip(e.Value)
	if m.config.ReplaceDots {
		e.Key, e.Value = underscoreDots(e.Key), underscoreDots(e.Value)
	} else if dots := strings.Count(e.Value, "."); dots == 3 && strings.Trim(e.Value, ".0123456789") == "" {
		e.Value = underscoreDots(e.Value) // the usual case, without the expression's cost
	} else if dots >= 3 {
		e.Value = ipv4.ReplaceAllStringFunc(e.Value, underscoreDots)
	}
	return separators.Replace(e.label())
}

// Series lists the series that have been used, in no order.
func (s *Service) Series() []*Series {
	s.meter.mu.RLock()
	defer s.meter.mu.RUnlock()
	return slices.Collect(maps.Values(s.meter.series))
}

// Unmatched counts, for each domain, the descriptors that found no rule.
func (s *Service) Unmatched() map[string]uint64 {
	live, counts := s.live.Load(), map[string]uint64{}
	for name, d := range live.domains {
		counts[name] = live.unmatched[d.index].Load()
	}
	return counts
}
