package ratelimitsvc

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gate/gate/core/rules"
	"github.com/gate/gate/internal/answer"
)

// The fields of RateLimitResponse and the messages in it, as tags.
const (
	replyCode           = 1<<3 | varint
	replyStatus         = 2<<3 | delimited
	replyResponseHeader = 3<<3 | delimited
	replyRequestHeader  = 4<<3 | delimited
	replyMetadata       = 6<<3 | delimited

	statusCode      = 1<<3 | varint
	statusLimit     = 2<<3 | delimited
	statusRemaining = 3<<3 | varint
	statusReset     = 4<<3 | delimited

	limitCount      = 1<<3 | varint
	limitUnit       = 2<<3 | varint
	limitName       = 3<<3 | delimited
	limitMultiplier = 4<<3 | delimited

	headerKey   = 1<<3 | delimited
	headerValue = 2<<3 | delimited

	structField = 1<<3 | delimited
	fieldName   = 1<<3 | delimited
	fieldValue  = 2<<3 | delimited
	valueString = 3<<3 | delimited

	codeOK        = 1
	codeOverLimit = 2

	// explainedSize has room for a usual reply with headers or metadata.
	explainedSize = 320
)

// A reply is a RateLimitResponse. Every string in it must be UTF-8, or Envoy
// would take the reply for an error and let the request through.
type reply struct {
	rules.Verdict
	headers *Headers
	// tightest is the status that headers describe, if there are any.
	tightest *rules.Status
	// explanation is empty unless it is a refusal.
	explanation explanation
	// echo is more metadata, as an encoded Struct.
	echo []byte
}

// AppendWire implements grpcserver.Encoder.
func (r *reply) AppendWire(wire []byte) []byte {
	refused := r.Reason != ""
	if refused || r.tightest != nil {
		wire = slices.Grow(wire, explainedSize)
	}
	wire = appendNumber(wire, replyCode, code(refused))
	for i := range r.Statuses {
		wire = appendStatus(wire, &r.Statuses[i])
	}
	if r.tightest != nil && r.headers.ToClient {
		wire = r.appendLimitHeaders(wire, replyResponseHeader)
	}
	if refused {
		wire = appendHeader(wire, replyResponseHeader, answer.HeaderRetryAfter, r.RetrySeconds())
	}
	if r.tightest != nil && r.headers.ToBackend {
		wire = r.appendLimitHeaders(wire, replyRequestHeader)
	}
	if refused || len(r.echo) > 0 {
		wire = r.appendMetadata(wire)
	}
	return wire
}

func code(refused bool) uint64 {
	if refused {
		return codeOverLimit
	}
	return codeOK
}

func clamp32(n int64) uint64 { return uint64(min(n, math.MaxUint32)) }

func appendStatus(wire []byte, s *rules.Status) []byte {
	wire, status := open(wire, replyStatus)
	wire = appendNumber(wire, statusCode, code(s.Refuses()))
	if s.Unlimited() {
		wire = appendNumber(wire, statusRemaining, math.MaxUint32)
	}
	if s.Limit != nil {
		wire = appendLimit(wire, s.Limit)
		wire = appendNumber(wire, statusRemaining, clamp32(s.Left()))
		wire = appendWrapped(wire, statusReset, uint64(s.ResetSeconds()))
	}
	return seal(wire, status)
}

func appendLimit(wire []byte, l *rules.Limit) []byte {
	wire, limit := open(wire, statusLimit)
	wire = appendNumber(wire, limitCount, clamp32(l.Count))
	wire = appendNumber(wire, limitUnit, uint64(l.Unit))
	wire = appendString(wire, limitName, l.Name)
	if l.Multiplier > 1 {
		wire = appendWrapped(wire, limitMultiplier, uint64(l.Multiplier))
	}
	return seal(wire, limit)
}

func (r *reply) appendLimitHeaders(wire []byte, tag uint64) []byte {
	wire = appendHeader(wire, tag, r.headers.Limit, r.tightest.Limit.Count)
	wire = appendHeader(wire, tag, r.headers.Remaining, r.tightest.Left())
	return appendHeader(wire, tag, r.headers.Reset, r.tightest.ResetSeconds())
}

func appendHeader(wire []byte, tag uint64, name string, number int64) []byte {
	wire, header := open(wire, tag)
	wire, value := open(appendString(wire, headerKey, name), headerValue)
	return seal(seal(strconv.AppendInt(wire, number, 10), value), header)
}

func (r *reply) appendMetadata(wire []byte) []byte {
	wire, metadata := open(wire, replyMetadata)
	for _, fact := range r.explanation {
		if fact.Value != "" {
			var field, value int
			wire, field = open(wire, structField)
			wire, value = open(appendString(wire, fieldName, fact.Key), fieldValue)
			wire = seal(seal(appendString(wire, valueString, fact.Value), value), field)
		}
	}
	return seal(append(wire, r.echo...), metadata)
}

// Every tag here is one byte. Zero values are left out, as in any proto3 message.

func appendNumber(wire []byte, tag, number uint64) []byte {
	if number == 0 {
		return wire
	}
	return protowire.AppendVarint(append(wire, byte(tag)), number)
}

func appendString(wire []byte, tag uint64, text string) []byte {
	if text == "" {
		return wire
	}
	return protowire.AppendString(append(wire, byte(tag)), text)
}

// appendWrapped appends a UInt32Value, or a Duration of whole seconds.
func appendWrapped(wire []byte, tag, number uint64) []byte {
	wire, wrapper := open(wire, tag)
	return seal(appendNumber(wire, wrappedValue, number), wrapper)
}

// open starts a field whose length is not yet known, and returns where its body starts.
func open(wire []byte, tag uint64) (_ []byte, body int) {
	wire = append(wire, byte(tag), 0)
	return wire, len(wire)
}

// seal writes the length of the field that open started.
func seal(wire []byte, body int) []byte {
	var buffer [binary.MaxVarintLen64]byte
	if size := len(wire) - body; size >= 0x80 {
		return slices.Replace(wire, body-1, body, protowire.AppendVarint(buffer[:0], uint64(size))...)
	}
	wire[body-1] = byte(len(wire) - body)
	return wire
}
