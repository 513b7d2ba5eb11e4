package store

import "github.com/gate/gate/core/enum"

// A Space keeps the gateway's claims and reservations apart from REST's, so
// that a client cannot end one that the gateway made for it.
type Space uint8

// The spaces.
const (
	RESTSpace Space = iota
	GatewaySpace
)

var spaceNames = []string{"rest", "gateway"}

func (s Space) String() string { return spaceNames[s] }

// MarshalText implements encoding.TextMarshaler.
func (s Space) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Space) UnmarshalText(text []byte) error { return enum.Parse(s, text, spaceNames) }
