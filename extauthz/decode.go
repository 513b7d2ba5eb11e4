package extauthz

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gate/gate/core/gateway"
)

// routeExtension is the context extension by which Envoy names a route.
const routeExtension = "route"

// maxHeaders is far above the 100 that Envoy allows by default.
const maxHeaders = 4096

var (
	errMalformed   = errors.New("the CheckRequest is not valid protobuf")
	errManyHeaders = errors.New("the request has too many headers")
)

// A checkRequest reads from an envoy.service.auth.v3.CheckRequest the few fields
// that decisions use, with one allocation. The numbers below are that message's.
type checkRequest struct {
	gateway.Request

	// fault is kept, not returned: to Envoy an error is no denial, and lets the
	// request through where it fails open.
	fault error
}

// DecodeWire implements grpcserver.Decoder.
func (c *checkRequest) DecodeWire(wire []byte) error {
	for f := c.fields(string(wire)); f.next(); {
		if f.number == 1 {
			c.attributes(f.value)
		}
	}
	return nil
}

func (c *checkRequest) attributes(message string) {
	for f := c.fields(message); f.next(); {
		switch f.number {
		case 1: // source.address.socket_address.address
			c.Peer = c.last(f.value, 1, 1, 2)
		case 4:
			c.http(c.last(f.value, 2))
		case 10:
			if name, value := c.pair(f.value); name == routeExtension {
				c.RouteName = value
			}
		}
	}
}

func (c *checkRequest) http(message string) {
	for f := c.fields(message); f.next(); {
		switch f.number {
		case 2:
			c.Method = f.value
		case 3:
			c.header(f.value)
		case 4:
			c.Path = f.value
		case 5:
			c.Host = f.value
		case 11, 12: // body, raw_body
			c.Body, c.BodyAsText = f.value, f.number == 11
		case 13: // header_map
			for each := c.fields(f.value); each.next(); {
				if each.number == 1 {
					c.header(each.value)
				}
			}
		}
	}
}

func (c *checkRequest) header(message string) {
	if len(c.Headers) == maxHeaders {
		c.fault = errManyHeaders
		return
	}
	name, value := c.pair(message)
	c.Headers = append(c.Headers, gateway.Header{Name: name, Value: value})
}

// pair reads a map's entry or a HeaderValue, whose third field is its raw value.
func (c *checkRequest) pair(message string) (name, value string) {
	for f := c.fields(message); f.next(); {
		switch f.number {
		case 1:
			name = f.value
		case 2, 3:
			value = f.value
		}
	}
	return name, value
}

// last follows field numbers down through nested messages.
func (c *checkRequest) last(message string, path ...protowire.Number) string {
	for _, number := range path {
		f := c.fields(message)
		for message = ""; f.next(); {
			if f.number == number {
				message = f.value
			}
		}
	}
	return message
}

// fields steps through a message's strings, bytes and messages, and skips its numbers.
type fields struct {
	number protowire.Number
	value  string

	rest  string
	fault *error
}

func (c *checkRequest) fields(message string) fields { return fields{rest: message, fault: &c.fault} }

func (f *fields) next() bool {
	for f.rest != "" {
		// Nearly every field has a tag and a length of one byte each.
		if rest := f.rest; len(rest) > 1 && rest[0]&0x87 == byte(protowire.BytesType) && rest[1] < 0x80 {
			if end := 2 + int(rest[1]); end <= len(rest) {
				f.number, f.value, f.rest = protowire.Number(rest[0]>>3), rest[2:end], rest[end:]
				return true
			}
		}
		wire := []byte(f.rest) // only read, so the compiler does not copy it
		number, kind, tagSize := protowire.ConsumeTag(wire)
		size := tagSize
		if size > 0 {
			size = valueSize(kind, wire[tagSize:])
		}
		if size < 0 {
			*f.fault = errMalformed
			return false
		}
		field := f.rest[tagSize : tagSize+size]
		f.rest = f.rest[tagSize+size:]
		if kind == protowire.BytesType {
			_, lengthSize := protowire.ConsumeVarint(wire[tagSize:])
			f.number, f.value = number, field[lengthSize:]
			return true
		}
	}
	return false
}

// valueSize is negative for a value that is cut short, and for groups, which proto3 lacks.
func valueSize(kind protowire.Type, wire []byte) int {
	if kind == protowire.StartGroupType {
		return -1
	}
	return protowire.ConsumeFieldValue(0, kind, wire)
}
