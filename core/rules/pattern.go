package rules

import (
	"slices"
	"strings"
)

// A pattern is the literal pieces between its stars.
type pattern []string

func newPattern(text string) pattern { return strings.Split(text, "*") }

func (p pattern) wild() bool { return len(p) > 1 }

func (p pattern) matches(text string) bool {
	if !p.wild() {
		return text == p[0]
	}
	text, starts := strings.CutPrefix(text, p[0])
	text, ends := strings.CutSuffix(text, p[len(p)-1])
	if !starts || !ends {
		return false
	}
	for _, piece := range p[1 : len(p)-1] {
		var found bool
		if _, text, found = strings.Cut(text, piece); !found {
			return false
		}
	}
	return true
}

// An anchor is a piece that any text matching a pattern must hold, and where.
type anchor struct {
	piece string
	side  side
}

type side uint8

const (
	atStart side = iota
	atEnd
	inside
)

// anchors lists the cheapest to look for first.
func (p pattern) anchors() []anchor {
	all := []anchor{{p[0], atStart}, {p[len(p)-1], atEnd}}
	for _, piece := range p[1 : len(p)-1] {
		all = append(all, anchor{piece, inside})
	}
	return all
}

// A patternIndex files each pattern under its rarest piece, so that a text is
// tried only against the few whose piece it holds.
type patternIndex [inside + 1]trie

// newPatternIndex takes steps in order. It returns nil for none.
func newPatternIndex(steps []*step, patternOf func(*step) pattern) *patternIndex {
	if len(steps) == 0 {
		return nil
	}
	sharing := map[anchor]int{}
	for _, s := range steps {
		for _, a := range patternOf(s).anchors() {
			sharing[a]++
		}
	}
	index := new(patternIndex)
	for _, s := range steps {
		var rarest anchor // every text starts with nothing
		for _, a := range patternOf(s).anchors() {
			if a.piece != "" && (rarest.piece == "" || sharing[a] < sharing[rarest]) {
				rarest = a
			}
		}
		index[rarest.side].add(rarest, s)
	}
	return index
}

// first returns the earliest step that matches e, if that is before best, and
// otherwise best. text is the part of e that the index is about.
func (x *patternIndex) first(text string, e Entry, best *step) *step {
	if x == nil {
		return best
	}
	best = x[atStart].search(text, atStart, e, best)
	best = x[atEnd].search(text, atEnd, e, best)
	if len(x[inside].next) == 0 {
		return best
	}
	// A piece that recurs in a long text must not try its patterns each time.
	var few [8]*trie
	tried := few[:0]
	for start := range len(text) {
		at := &x[inside]
		for i := start; i < len(text); i++ {
			if at = at.child(text[i]); at == nil {
				break
			}
			if len(at.steps) > 0 && !slices.Contains(tried, at) {
				tried, best = append(tried, at), at.earliest(e, best)
			}
		}
	}
	return best
}

// A trie holds steps under their anchors' bytes, read backwards for atEnd.
type trie struct {
	edges []byte
	next  []*trie
	steps []*step
}

func byteFrom(s side, text string, i int) byte {
	if s == atEnd {
		return text[len(text)-1-i]
	}
	return text[i]
}

func (t *trie) child(b byte) *trie {
	for i, edge := range t.edges {
		if edge == b {
			return t.next[i]
		}
	}
	return nil
}

func (t *trie) add(a anchor, s *step) {
	for i := range len(a.piece) {
		b := byteFrom(a.side, a.piece, i)
		if t.child(b) == nil {
			t.edges, t.next = append(t.edges, b), append(t.next, new(trie))
		}
		t = t.child(b)
	}
	t.steps = append(t.steps, s)
}

func (t *trie) search(text string, from side, e Entry, best *step) *step {
	for i := 0; t != nil; i++ {
		if len(t.steps) > 0 {
			best = t.earliest(e, best)
		}
		if i == len(text) {
			break
		}
		t = t.child(byteFrom(from, text, i))
	}
	return best
}

func (t *trie) earliest(e Entry, best *step) *step {
	for _, s := range t.steps {
		if best != nil && best.order <= s.order {
			break
		}
		if s.key.matches(e.Key) && s.value.matches(e.Value) {
			return s
		}
	}
	return best
}
