package keys

import "net/netip"

// ParseAddress reads a caller's address, with or without the port that some
// load balancers add. It returns the zero Addr for anything else.
func ParseAddress(text string) netip.Addr {
	if address, err := netip.ParseAddr(text); err == nil {
		return address
	}
	withPort, _ := netip.ParseAddrPort(text)
	return withPort.Addr()
}

// Canonical makes every spelling of an address equal, so that it counts as one caller.
func Canonical(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }
