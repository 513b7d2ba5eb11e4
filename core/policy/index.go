package policy

import (
	"slices"
	"strings"
)

// An index finds the first route for a request in time that depends on the
// request's length, not on how many routes there are.
type index struct {
	anyHost node
	hosts   map[string]*node // a wildcard is under its suffix, such as ".example.com"
}

// A node is one path segment, without regard to letter case.
type node struct {
	below   map[string]*node
	entries []entry // in the policy's order
}

type entry struct {
	order int
	Match
}

// firsts holds the place of the first route that matches, to a server that
// minds letter case and a final slash, and to one that does not.
type firsts struct{ strict, loose int }

func (x *index) add(order int, match Match) {
	at := &x.anyHost
	if match.Host != "" {
		at = child(&x.hosts, strings.TrimPrefix(match.Host, "*"))
	}
	if !match.Exact {
		match.Path = strings.TrimSuffix(match.Path, "/")
	}
	for segment := range strings.FieldsFuncSeq(match.Path, func(r rune) bool { return r == '/' }) {
		at = child(&at.below, fold(segment))
	}
	if slices.Contains(match.Methods, methodGet) {
		match.Methods = append(slices.Clip(match.Methods), methodHead)
	}
	at.entries = append(at.entries, entry{order, match})
}

func child(nodes *map[string]*node, name string) *node {
	if *nodes == nil {
		*nodes = map[string]*node{}
	}
	if (*nodes)[name] == nil {
		(*nodes)[name] = &node{}
	}
	return (*nodes)[name]
}

// find lowers found to the routes that match.
func (x *index) find(host, method, path string, found *firsts) {
	x.anyHost.find(method, path, found)
	if x.hosts == nil {
		return
	}
	for i := range len(host) {
		if i == 0 || host[i] == '.' {
			x.hosts[host[i:]].find(method, path, found)
		}
	}
}

func (n *node) find(method, path string, found *firsts) {
	for rest := path; n != nil; {
		for i := range n.entries {
			e := &n.entries[i]
			if e.order >= found.strict {
				break
			}
			if e.Exact && len(rest) > 1 || e.Methods != nil && !slices.Contains(e.Methods, method) {
				continue
			}
			found.loose = min(found.loose, e.order)
			if path == e.Path || !e.Exact && path[:len(path)-len(rest)] == e.Path {
				found.strict = e.order
			}
		}
		if n.below == nil || rest == "" {
			return
		}
		segment := before(rest[1:], "/")
		n, rest = n.below[fold(segment)], rest[1+len(segment):]
	}
}

// fold spells alike all that a server blind to letter case could take for one
// segment, such as a long s and an S.
func fold(segment string) string {
	for i := range len(segment) {
		if c := segment[i]; c >= 0x80 || 'A' <= c && c <= 'Z' {
			return strings.ToLower(strings.ToUpper(segment))
		}
	}
	return segment
}

const (
	methodGet  = "GET"
	methodHead = "HEAD"
)
