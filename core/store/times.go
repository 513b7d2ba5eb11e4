package store

import "time"

// Grace is how long a record is kept past its end, so that the store never
// deletes one that a replica with a slow clock still counts on.
const Grace = 10 * time.Minute

// maxMillis is the end of the year 9999.
const maxMillis = 253402300799999

// Time appends an instant from 1970 on, to the millisecond.
func (e *Encoder) Time(t time.Time) { e.Int(t.UnixMilli()) }

// Time reads an instant, in UTC.
func (d *Decoder) Time() time.Time { return time.UnixMilli(d.Int(0, maxMillis)).UTC() }

// Storable returns t as it will be read back from a record.
func Storable(t time.Time) time.Time { return time.UnixMilli(t.UnixMilli()).UTC() }
