package extauthz

import (
	"github.com/gate/gate/core/gateway"
	pb "github.com/gate/gate/internal/protobytes"
)

// The fields of CheckRequest and the messages in it that decisions use, as tags.
const (
	requestAttributes = 1<<3 | pb.Delimited

	attributesSource     = 1<<3 | pb.Delimited
	attributesRequest    = 4<<3 | pb.Delimited
	attributesExtensions = 10<<3 | pb.Delimited

	peerAddress   = 1<<3 | pb.Delimited
	addressSocket = 1<<3 | pb.Delimited
	socketIP      = 2<<3 | pb.Delimited

	requestHTTP   = 2<<3 | pb.Delimited
	httpMethod    = 2<<3 | pb.Delimited
	httpHeaders   = 3<<3 | pb.Delimited
	httpPath      = 4<<3 | pb.Delimited
	httpHost      = 5<<3 | pb.Delimited
	httpBody      = 11<<3 | pb.Delimited
	httpRawBody   = 12<<3 | pb.Delimited
	httpHeaderMap = 13<<3 | pb.Delimited
	mapHeader     = 1<<3 | pb.Delimited

	// A map's entry and a HeaderValue are alike in these.
	pairName     = 1<<3 | pb.Delimited
	pairValue    = 2<<3 | pb.Delimited
	pairRawValue = 3<<3 | pb.Delimited
)

// routeExtension is the context extension by which Envoy names a route.
const routeExtension = "route"

// maxHeaders is far above the 100 that Envoy allows by default.
const maxHeaders = 4096

// A checkRequest is what Gate needs of a CheckRequest.
type checkRequest struct {
	gateway.Request

	// broken is kept, not returned: to Envoy an error is no denial, and lets the
	// request through where it fails open.
	broken bool
}

// DecodeWire implements grpcserver.Decoder. It allocates one string, of which
// all others are views.
func (c *checkRequest) DecodeWire(wire []byte) error {
	for f := pb.Read(c.last(string(wire), requestAttributes), &c.broken); f.Next(); {
		switch f.Tag {
		case attributesSource:
			c.Peer = c.last(f.Text, peerAddress, addressSocket, socketIP)
		case attributesRequest:
			c.decodeHTTP(c.last(f.Text, requestHTTP))
		case attributesExtensions:
			if extension := pair(f.Inside()); extension.Name == routeExtension {
				c.RouteName = extension.Value
			}
		}
	}
	return nil
}

func (c *checkRequest) decodeHTTP(message string) {
	for f := pb.Read(message, &c.broken); f.Next(); {
		switch f.Tag {
		case httpMethod:
			c.Method = f.Text
		case httpPath:
			c.Path = f.Text
		case httpHost:
			c.Host = f.Text
		case httpBody, httpRawBody:
			c.Body, c.BodyAsText = f.Text, f.Tag == httpBody
		case httpHeaders:
			c.addHeader(pair(f.Inside()))
		case httpHeaderMap:
			for each := f.Inside(); each.Next(); {
				if each.Tag == mapHeader {
					c.addHeader(pair(each.Inside()))
				}
			}
		}
	}
}

func (c *checkRequest) addHeader(header gateway.Header) {
	if len(c.Headers) == maxHeaders {
		c.broken = true
	} else {
		c.Headers = append(c.Headers, header)
	}
}

func pair(f pb.Fields) (header gateway.Header) {
	for f.Next() {
		switch f.Tag {
		case pairName:
			header.Name = f.Text
		case pairValue, pairRawValue:
			header.Value = f.Text
		}
	}
	return header
}

// last follows tags down through nested messages.
func (c *checkRequest) last(message string, path ...uint64) string {
	for _, tag := range path {
		f := pb.Read(message, &c.broken)
		for message = ""; f.Next(); {
			if f.Tag == tag {
				message = f.Text
			}
		}
	}
	return message
}
