package extauthz

import (
	"slices"
	"strings"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gate/gate/core/gateway"
)

// A checkResponse writes an envoy.service.auth.v3.CheckResponse, whose field
// numbers those below are. Its zero value denies.
type checkResponse struct {
	allowed bool

	toBackend []gateway.Header // if allowed
	remove    []string         // if allowed
	toClient  []gateway.Header
	status    int    // if denied
	body      string // if denied
	metadata  []gateway.Header
}

// usualSize has room for an allowed request's reply.
const usualSize = 448

// AppendWire implements grpcserver.Encoder.
func (r *checkResponse) AppendWire(wire []byte) []byte {
	w := writer(slices.Grow(wire, usualSize+len(r.body)))
	if r.allowed {
		r.writeAllowed(&w)
	} else {
		r.writeDenied(&w)
	}
	metadata := w.open(4)
	for _, field := range r.metadata {
		entry := w.open(1)
		w.text(1, field.Name)
		value := w.open(2)
		w.text(3, field.Value)
		w.close(value)
		w.close(entry)
	}
	w.close(metadata)
	return w
}

func (r *checkResponse) writeAllowed(w *writer) {
	w.close(w.open(1)) // a status of OK
	ok := w.open(3)
	w.headers(2, r.toBackend)
	for _, name := range r.remove {
		w.text(5, name)
	}
	w.headers(6, r.toClient)
	w.close(ok)
}

func (r *checkResponse) writeDenied(w *writer) {
	status := w.open(1)
	w.number(1, uint64(deniedCode(r.status)))
	w.close(status)
	denied := w.open(2)
	httpStatus := w.open(1)
	w.number(1, uint64(r.status))
	w.close(httpStatus)
	w.headers(2, r.toClient)
	w.text(3, r.body)
	w.close(denied)
}

// deniedCode is for people who call with grpcurl: to Envoy, all but OK are alike.
func deniedCode(status int) codes.Code {
	if code, ok := deniedCodes[status]; ok {
		return code
	}
	return codes.PermissionDenied
}

var deniedCodes = map[int]codes.Code{
	400: codes.InvalidArgument, 401: codes.Unauthenticated, 429: codes.ResourceExhausted, 503: codes.Unavailable,
}

// A writer appends fields whose numbers are under 16, so that a tag is one byte.
type writer []byte

// open starts a message, and returns the place that close needs.
func (w *writer) open(number byte) int {
	*w = append(*w, number<<3|byte(protowire.BytesType), 0)
	return len(*w)
}

func (w *writer) close(start int) {
	size := len(*w) - start
	if size < 0x80 {
		(*w)[start-1] = byte(size)
		return
	}
	var buf [10]byte
	*w = slices.Replace(*w, start-1, start, protowire.AppendVarint(buf[:0], uint64(size))...)
}

func (w *writer) number(number byte, value uint64) {
	*w = protowire.AppendVarint(append(*w, number<<3|byte(protowire.VarintType)), value)
}

// text mends what is not UTF-8, for which Envoy would drop the whole reply.
func (w *writer) text(number byte, value string) {
	if !utf8.ValidString(value) {
		value = strings.ToValidUTF8(value, "\uFFFD")
	}
	*w = protowire.AppendString(append(*w, number<<3|byte(protowire.BytesType)), value)
}

// headers overwrite, in every Envoy, only with this action and no append field.
// A denial's headers may repeat all the same.
func (w *writer) headers(number byte, headers []gateway.Header) {
	for _, header := range headers {
		option := w.open(number)
		pair := w.open(1)
		w.text(1, header.Name)
		w.text(2, header.Value)
		w.close(pair)
		w.number(3, uint64(corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD))
		w.close(option)
	}
}
