// Package protobytes reads and writes protobuf a field at a time, for the few
// messages that are too hot for the generated code.
package protobytes

import "google.golang.org/protobuf/encoding/protowire"

// A tag is a field's number, with one of these wire types in its low three bits.
const (
	Varint    = uint64(protowire.VarintType)
	Delimited = uint64(protowire.BytesType)
)

// Fields steps through one message. It copies nothing, and takes strings that
// are not UTF-8.
type Fields struct {
	Tag    uint64
	Number uint64 // of a varint
	Text   string // of a string, bytes or a message

	rest   string
	broken *bool
}

// Read starts on a message. It sets *broken if that turns out to be malformed.
func Read(message string, broken *bool) Fields { return Fields{rest: message, broken: broken} }

// Inside starts on the message that the current field holds.
func (f *Fields) Inside() Fields { return Read(f.Text, f.broken) }

// Next moves to the next field, if there is one.
func (f *Fields) Next() bool {
	// Most fields have a tag and a length of one byte each.
	if rest := f.rest; len(rest) > 1 && rest[0]&0x87 == byte(Delimited) && rest[0] > 7 && rest[1] < 0x80 {
		if end := 2 + int(rest[1]); end <= len(rest) {
			f.Tag, f.Text, f.rest = uint64(rest[0]), rest[2:end], rest[end:]
			return true
		}
	}
	return f.rest != "" && f.next()
}

func (f *Fields) next() bool {
	wire := []byte(f.rest) // only read, so the compiler does not copy it
	number, kind, tagSize := protowire.ConsumeTag(wire)
	var body []byte
	size := -1
	switch {
	case tagSize < 0 || number > protowire.MaxValidNumber:
	case kind == protowire.VarintType:
		f.Number, size = protowire.ConsumeVarint(wire[tagSize:])
	case kind == protowire.BytesType:
		body, size = protowire.ConsumeBytes(wire[tagSize:])
	default:
		size = protowire.ConsumeFieldValue(number, kind, wire[tagSize:])
	}
	if size < 0 {
		*f.broken = true
		return false
	}
	end := tagSize + size
	f.Tag, f.Text, f.rest = protowire.EncodeTag(number, kind), f.rest[end-len(body):end], f.rest[end:]
	return true
}
