package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// Format is the version of every record that this build writes.
const Format = 1

// The envelope is the same in every format: a CRC-32 of the rest, the format
// byte, the payload. The checksum is what tells damage from a newer format.
const (
	checksumSize = 4
	headerSize   = checksumSize + 1
)

var (
	// ErrCorrupt marks a record that cannot be decoded.
	ErrCorrupt = errors.New("the record is corrupt")
	// ErrNewerFormat marks a record from a later Gate. It is never overwritten.
	ErrNewerFormat = errors.New("the record was written by a newer version of Gate")
)

// NewRecord wraps a payload in the envelope, under a revision of its own.
func NewRecord(payload []byte, expires time.Time) Record {
	return Record{Revision: newRevision(), Expires: expires, Data: Seal(Format, payload)}
}

// Seal wraps a payload of the given format in the envelope.
func Seal(format byte, payload []byte) []byte {
	data := make([]byte, checksumSize, headerSize+len(payload))
	data = append(append(data, format), payload...)
	binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[checksumSize:]))
	return data
}

// Open returns the payload of a record that exists, or an error that wraps
// ErrCorrupt or ErrNewerFormat.
func (r Record) Open() ([]byte, error) {
	if len(r.Data) < headerSize || binary.BigEndian.Uint32(r.Data) != crc32.ChecksumIEEE(r.Data[checksumSize:]) {
		return nil, fmt.Errorf("%w: its checksum does not match", ErrCorrupt)
	}
	switch format := r.Data[checksumSize]; {
	case format > Format:
		return nil, fmt.Errorf("%w (format %d)", ErrNewerFormat, format)
	case format < Format:
		return nil, fmt.Errorf("%w: there is no format %d", ErrCorrupt, format)
	}
	return r.Data[headerSize:], nil
}
