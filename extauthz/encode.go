package extauthz

import (
	"cmp"
	"net/http"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"

	"github.com/gate/gate/core/gateway"
	pb "github.com/gate/gate/internal/protobytes"
)

// The fields of CheckResponse and the messages in it, as tags.
const (
	responseStatus   = 1<<3 | pb.Delimited
	responseDenied   = 2<<3 | pb.Delimited
	responseOK       = 3<<3 | pb.Delimited
	responseMetadata = 4<<3 | pb.Delimited

	statusCode = 1<<3 | pb.Varint // of gRPC's and of HTTP's

	okToBackend = 2<<3 | pb.Delimited
	okRemove    = 5<<3 | pb.Delimited
	okToClient  = 6<<3 | pb.Delimited

	deniedStatus  = 1<<3 | pb.Delimited
	deniedHeaders = 2<<3 | pb.Delimited
	deniedBody    = 3<<3 | pb.Delimited

	optionHeader = 1<<3 | pb.Delimited
	optionAction = 3<<3 | pb.Varint

	// usualSize has room for an allowed request's reply.
	usualSize = 384
)

// A checkResponse is a CheckResponse. Its zero value denies.
type checkResponse struct {
	allowed bool

	toBackend []gateway.Header // if allowed
	remove    []string         // if allowed
	toClient  []gateway.Header
	status    int    // if denied
	body      string // if denied
	metadata  []gateway.Header
}

// AppendWire implements grpcserver.Encoder.
func (r *checkResponse) AppendWire(wire []byte) []byte {
	if r.allowed {
		wire = r.appendAllowed(slices.Grow(wire, usualSize))
	} else {
		wire = r.appendDenied(slices.Grow(wire, usualSize+len(r.body)))
	}
	wire, metadata := pb.Open(wire, responseMetadata)
	for _, field := range r.metadata {
		wire = pb.AppendStructField(wire, field.Name, field.Value)
	}
	return pb.Seal(wire, metadata)
}

func (r *checkResponse) appendAllowed(wire []byte) []byte {
	wire, ok := pb.Open(appendStatus(wire, responseStatus, uint64(codes.OK)), responseOK)
	wire = appendHeaders(wire, okToBackend, r.toBackend)
	for _, name := range r.remove {
		wire = pb.AppendString(wire, okRemove, name)
	}
	return pb.Seal(appendHeaders(wire, okToClient, r.toClient), ok)
}

// deniedCodes is for people who call with grpcurl: to Envoy, all but OK are alike.
var deniedCodes = map[int]codes.Code{
	http.StatusBadRequest:         codes.InvalidArgument,
	http.StatusUnauthorized:       codes.Unauthenticated,
	http.StatusTooManyRequests:    codes.ResourceExhausted,
	http.StatusServiceUnavailable: codes.Unavailable,
}

func (r *checkResponse) appendDenied(wire []byte) []byte {
	wire = appendStatus(wire, responseStatus, uint64(cmp.Or(deniedCodes[r.status], codes.PermissionDenied)))
	wire, denied := pb.Open(wire, responseDenied)
	wire = appendHeaders(appendStatus(wire, deniedStatus, uint64(r.status)), deniedHeaders, r.toClient)
	return pb.Seal(pb.AppendString(wire, deniedBody, r.body), denied)
}

func appendStatus(wire []byte, tag, code uint64) []byte {
	wire, status := pb.Open(wire, tag)
	return pb.Seal(pb.AppendNumber(wire, statusCode, code), status)
}

// Headers overwrite, in every Envoy, only with this action and no append field.
// A denial's headers may repeat all the same.
func appendHeaders(wire []byte, tag uint64, headers []gateway.Header) []byte {
	const overwrite = uint64(corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD)
	for _, header := range headers {
		var option, pair int
		wire, option = pb.Open(wire, tag)
		wire, pair = pb.Open(wire, optionHeader)
		wire = pb.Seal(pb.AppendString(pb.AppendString(wire, pairName, header.Name), pairValue, header.Value), pair)
		wire = pb.Seal(pb.AppendNumber(wire, optionAction, overwrite), option)
	}
	return wire
}
