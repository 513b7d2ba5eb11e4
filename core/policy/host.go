package policy

import (
	"fmt"
	"net/netip"
	"strings"
)

// ParseHost checks a route's host, which may start with "*." to stand for every
// name below it, and returns the form that is matched.
func ParseHost(text string) (string, error) {
	name, wild := strings.CutPrefix(text, "*.")
	host, ok := hostOf(name)
	switch {
	case !ok || host == "":
		return "", fmt.Errorf("%q is not a host such as api.example.com or *.example.com", text)
	case strings.LastIndexByte(name, ':') > strings.LastIndexByte(name, ']'):
		return "", fmt.Errorf("%q has a port; a host is matched whatever its port", text)
	case wild:
		return "*." + host, nil
	}
	return host, nil
}

// hostOf returns an authority's host in lower case, without a port or a final
// dot. It refuses one that servers could split differently, such as a@b or a,b.
func hostOf(authority string) (string, bool) {
	host := authority
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && !strings.HasSuffix(host, "]") {
		if strings.ContainsFunc(host[colon+1:], func(r rune) bool { return r < '0' || r > '9' }) {
			return "", false
		}
		host = host[:colon]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return "[" + address.WithZone("").String() + "]", err == nil
	}
	for i := range len(host) {
		if !unreserved(host[i]) {
			return "", false
		}
	}
	return strings.ToLower(strings.TrimRight(host, ".")), len(host) <= maxHost
}

// maxHost is the longest name in the DNS, with its final dot.
const maxHost = 254
