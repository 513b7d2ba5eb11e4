package protobytes

import (
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// Every tag written here is one byte, so its number is under 16. Zero values are
// left out, as in any proto3 message.

// AppendNumber appends a varint.
func AppendNumber(wire []byte, tag, number uint64) []byte {
	if number == 0 {
		return wire
	}
	return protowire.AppendVarint(append(wire, byte(tag)), number)
}

// AppendString mends text that is not UTF-8, for which Envoy would take the
// whole reply for an error.
func AppendString(wire []byte, tag uint64, text string) []byte {
	if text == "" {
		return wire
	}
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	return protowire.AppendString(append(wire, byte(tag)), text)
}

// AppendStructField appends one entry, of a name and a string, to a google.protobuf.Struct.
func AppendStructField(wire []byte, name, text string) []byte {
	const entryTag, nameTag, valueTag, stringTag = 1<<3 | Delimited, 1<<3 | Delimited, 2<<3 | Delimited, 3<<3 | Delimited
	if text == "" {
		return wire
	}
	wire, entry := Open(wire, entryTag)
	wire, value := Open(AppendString(wire, nameTag, name), valueTag)
	return Seal(Seal(AppendString(wire, stringTag, text), value), entry)
}

// Open starts a field whose length is not yet known, and returns where its body starts.
func Open(wire []byte, tag uint64) (_ []byte, body int) {
	wire = append(wire, byte(tag), 0)
	return wire, len(wire)
}

// Seal writes the length of the field that Open started.
func Seal(wire []byte, body int) []byte {
	var buffer [binary.MaxVarintLen64]byte
	if size := len(wire) - body; size >= 0x80 {
		return slices.Replace(wire, body-1, body, protowire.AppendVarint(buffer[:0], uint64(size))...)
	}
	wire[body-1] = byte(len(wire) - body)
	return wire
}
