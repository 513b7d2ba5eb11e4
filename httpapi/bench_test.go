package httpapi

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkCheck sets a check on a hot key beside a handler that does nothing.
// The client only copies bytes, over loopback.
func BenchmarkCheck(b *testing.B) {
	null := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "{}")
	})}
	b.Run("null", func(b *testing.B) { benchmarkServer(b, null) })
	b.Run("gate", func(b *testing.B) { benchmarkServer(b, newServer(b, io.Discard).http) })
}

func benchmarkServer(b *testing.B, server *http.Server) {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer func() { _ = listener.Close() }()
	go func() { _ = server.Serve(listener) }()
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", listener.Addr().String())
	require.NoError(b, err)
	defer func() { _ = conn.Close() }()

	request := []byte("POST /v1/ratelimit/check HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer test-api-key\r\n" +
		"Content-Type: application/json\r\nContent-Length: 29\r\n\r\n" + `{"key":"user:12345","cost":1}`)
	reply := make([]byte, 4096)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = conn.Write(request) // the read fails too
		n, err := conn.Read(reply)
		if err != nil || !bytes.HasPrefix(reply[:n], []byte("HTTP/1.1 200")) {
			b.Fatalf("%v: %s", err, reply[:n])
		}
	}
}
