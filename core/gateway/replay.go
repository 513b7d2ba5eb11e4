package gateway

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gate/gate/core/idempotency"

	"golang.org/x/net/http/httpguts"
)

// replayable reports whether a proxy can give the response again. It takes only
// text, and no trailers, which hold a gRPC call's status.
func replayable(r *idempotency.Response) bool {
	isGRPC := func(h idempotency.Header) bool {
		return strings.EqualFold(h.Name, "content-type") && strings.HasPrefix(h.Value, "application/grpc")
	}
	return r != nil && finalStatus(r.StatusCode) && utf8.ValidString(r.Body) && !slices.ContainsFunc(r.Headers, isGRPC)
}

func finalStatus(code int64) bool { return 200 <= code && code <= 599 }

// These belong to one connection or one request, not to the answer.
var (
	passingHeaders = strings.Fields(`connection keep-alive te trailer transfer-encoding upgrade host content-length
		date server x-request-id traceparent tracestate idempotent-replayed`)
	passingPrefixes = []string{"proxy-", "x-envoy-", "x-gate-", "x-ratelimit-", "x-b3-"}
)

// forReplay returns a copy with only the headers that may be sent again, in
// lower case. Envoy does not check what it is given, so this runs both before a
// response is stored and before it is replayed.
func forReplay(r *idempotency.Response) *idempotency.Response {
	hopByHop := map[string]bool{}
	for _, h := range r.Headers {
		if strings.EqualFold(h.Name, "connection") {
			for name := range strings.SplitSeq(h.Value, ",") {
				hopByHop[strings.ToLower(strings.TrimSpace(name))] = true
			}
		}
	}
	kept := &idempotency.Response{StatusCode: r.StatusCode, Body: r.Body}
	for _, h := range r.Headers {
		name := strings.ToLower(h.Name)
		passing := hopByHop[name] || slices.Contains(passingHeaders, name) ||
			slices.ContainsFunc(passingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if !passing && httpguts.ValidHeaderFieldName(h.Name) && ValidValue(h.Value) {
			kept.Headers = append(kept.Headers, idempotency.Header{Name: name, Value: strings.Trim(h.Value, " \t")})
		}
	}
	return kept
}
