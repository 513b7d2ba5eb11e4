package rules

import (
	"time"

	"github.com/gate/gate/core/enum"
)

// A Unit is a length of time, numbered as in Envoy's API. The zero Unit is none.
type Unit uint8

// The units.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month // 30 days, unless it follows the calendar
	Year  // 365 days, unless it follows the calendar
	Week
)

const day = 24 * time.Hour

var (
	unitNames   = []string{Second: "second", Minute: "minute", Hour: "hour", Day: "day", Month: "month", Year: "year", Week: "week"}
	unitLengths = []time.Duration{Second: time.Second, Minute: time.Minute, Hour: time.Hour, Day: day, Month: 30 * day, Year: 365 * day, Week: 7 * day}
)

// Valid reports whether u is one of the units.
func (u Unit) Valid() bool { return u >= Second && u <= Week }

func (u Unit) String() string {
	if !u.Valid() {
		return "unknown"
	}
	return unitNames[u]
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *Unit) UnmarshalText(text []byte) error { return enum.Parse(u, text, unitNames) }
