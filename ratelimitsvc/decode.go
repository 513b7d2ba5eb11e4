package ratelimitsvc

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gate/gate/core/rules"
)

// The fields of RateLimitRequest and the messages in it, as tags: the number,
// and the wire type in the low three bits. One of the wrong type is unknown.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)

	requestDomain     = 1<<3 | delimited
	requestDescriptor = 2<<3 | delimited
	requestHits       = 3<<3 | varint

	descriptorEntry    = 1<<3 | delimited
	descriptorOverride = 2<<3 | delimited
	descriptorHits     = 3<<3 | delimited
	descriptorRefund   = 4<<3 | varint

	entryKey   = 1<<3 | delimited
	entryValue = 2<<3 | delimited

	overrideCount      = 1<<3 | varint
	overrideUnit       = 2<<3 | varint
	overrideMultiplier = 3<<3 | delimited

	wrappedValue = 1<<3 | varint
)

var errMalformed = errors.New("not a RateLimitRequest")

// A request is a RateLimitRequest. Unlike the generated type it takes strings
// that are not UTF-8, which Envoy copies from headers as they are.
type request struct {
	rules.Request
	entries []rules.Entry // of all descriptors
}

// DecodeWire implements grpcserver.Decoder. It allocates one string, of which
// all others are views.
func (r *request) DecodeWire(wire []byte) error {
	r.Request, r.entries = rules.Request{Descriptors: r.Descriptors[:0]}, r.entries[:0]
	in := reader{wire: wire, text: string(wire)}
	for f := (field{rest: span{0, len(wire)}}); in.next(&f); {
		switch f.tag {
		case requestDomain:
			r.Domain = in.string(f.body)
		case requestDescriptor:
			r.decodeDescriptor(&in, f.body)
		case requestHits:
			r.Hits = uint32(f.number)
		}
	}
	if in.broken {
		return errMalformed
	}
	return nil
}

func (r *request) decodeDescriptor(in *reader, body span) {
	if len(r.Descriptors) == rules.MaxDescriptors {
		r.TooLarge = true
		return
	}
	var d rules.Descriptor
	first := len(r.entries)
	for f := (field{rest: body}); in.next(&f); {
		switch f.tag {
		case descriptorEntry:
			r.decodeEntry(in, f.body)
		case descriptorOverride:
			d.HasOverride = true
			in.override(f.body, &d.Override)
		case descriptorHits:
			d.Hits, d.HasHits = in.wrapped(f.body, d.Hits), true
		case descriptorRefund:
			d.Refund = f.number != 0
		}
	}
	d.Entries = r.entries[first:len(r.entries):len(r.entries)]
	r.Descriptors = append(r.Descriptors, d)
}

func (r *request) decodeEntry(in *reader, body span) {
	if len(r.entries) == rules.MaxEntries {
		r.TooLarge = true
		return
	}
	var entry rules.Entry
	for f := (field{rest: body}); in.next(&f); {
		switch f.tag {
		case entryKey:
			entry.Key = in.string(f.body)
		case entryValue:
			entry.Value = in.string(f.body)
		}
	}
	r.entries = append(r.entries, entry)
}

func (in *reader) override(body span, into *rules.Override) {
	for f := (field{rest: body}); in.next(&f); {
		switch f.tag {
		case overrideCount:
			into.Count = uint32(f.number)
		case overrideUnit:
			into.Unit = rules.Unit(min(uint32(f.number), math.MaxUint8))
		case overrideMultiplier:
			into.Multiplier = uint32(in.wrapped(f.body, uint64(into.Multiplier)))
		}
	}
}

// wrapped reads a UInt32Value or UInt64Value, over one that came before.
func (in *reader) wrapped(body span, value uint64) uint64 {
	for f := (field{rest: body}); in.next(&f); {
		if f.tag == wrappedValue {
			value = f.number
		}
	}
	return value
}

// A reader holds one message twice, as protowire takes it and as it is kept.
type reader struct {
	wire   []byte
	text   string
	broken bool
}

type span struct{ start, end int }

// A field is one of a message's, and what is left of the message after it.
type field struct {
	tag    uint64
	number uint64 // of a varint
	body   span   // of a string or message
	rest   span
}

func (in *reader) string(s span) string { return in.text[s.start:s.end] }

// next moves f on. It reports false at the message's end, and once the reader is broken.
func (in *reader) next(f *field) bool {
	if f.rest.start == f.rest.end || in.broken {
		return false
	}
	wire := in.wire[f.rest.start:f.rest.end]
	number, kind, tagSize := protowire.ConsumeTag(wire)
	if tagSize < 0 || number > protowire.MaxValidNumber {
		in.broken = true
		return false
	}
	var size int
	switch wire = wire[tagSize:]; kind {
	case protowire.VarintType:
		f.number, size = protowire.ConsumeVarint(wire)
	case protowire.BytesType:
		wire, size = protowire.ConsumeBytes(wire)
	default:
		size = protowire.ConsumeFieldValue(number, kind, wire)
	}
	f.rest.start += tagSize + size
	f.tag, f.body, in.broken = protowire.EncodeTag(number, kind), span{f.rest.start - len(wire), f.rest.start}, size < 0
	return !in.broken
}
