package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

const (
	gatewayIdempotencyConfig = "envoy/idempotency.yaml"
	gatewayLLMConfig         = "envoy/llm.yaml"
	gatewayKey               = "admin-api-key" // its bucket is too large to run dry
	gatewayEnvoyRouter       = "                  - name: envoy.filters.http.router\n"
)

// A gatewayStack is two Gates on DynamoDB, a backend, and an Envoy before them.
type gatewayStack struct {
	gates   []*rig.Gate
	backend *rig.Backend
	*rig.Envoy
}

// gatewayStart runs the example policy unless the settings name another.
func gatewayStart(t *testing.T, handler http.HandlerFunc, settings ...rig.Env) gatewayStack {
	env := rig.BuiltInKeys().With(rig.SharedAWS(t).Tables(t), rig.PatientStore(), rig.Env{
		"POLICY_FILE": rig.Path(t, "envoy/policy.yaml"), "TOKEN_QUOTA_ENABLED": "true",
	}).With(settings...)
	return gatewayStack{gates: []*rig.Gate{rig.StartGate(t, env), rig.StartGate(t, env)}, backend: rig.StartBackend(t, handler)}
}

// behind returns the stack with an Envoy of its own. Edits are pairs of a text
// in the config and what takes its place.
func (s gatewayStack) behind(t *testing.T, config string, edits ...string) gatewayStack {
	s.Envoy = rig.StartEnvoy(t, rig.EnvoyOptions{
		Config: config, Gates: s.gates, Backend: s.backend.Addr, Env: rig.Env{"GATE_MESH_KEY": "admin-api-key"},
		Edit: func(text string) string { return gatewayEdit(t, text, edits...) },
	})
	t.Cleanup(func() {
		assert.NotContains(t, s.Stderr(), "[lua]", "the script logged a fault")
		assert.NotContains(t, s.Stdout()+s.Stderr(), "t1.", "a ticket is in Envoy's logs")
	})
	return s
}

func gatewayEdit(t *testing.T, text string, edits ...string) string {
	for i := 0; i < len(edits); i += 2 {
		require.Contains(t, text, edits[i])
		text = strings.ReplaceAll(text, edits[i], edits[i+1])
	}
	return text
}

// gatewayPolicy is the settings for the example policy with edits.
func gatewayPolicy(t *testing.T, edits ...string) rig.Env {
	text, err := os.ReadFile(rig.Path(t, "envoy/policy.yaml"))
	require.NoError(t, err)
	return rig.Env{"POLICY_FILE": rig.WriteFile(t, "policy.yaml", gatewayEdit(t, string(text), edits...))}
}

// awaitReports waits until Envoy has logged so many requests, and Gate has
// answered the report at the end of each.
func (s gatewayStack) awaitReports(t *testing.T, requests int) {
	rig.Await(t, "the reports at the streams' ends", func() bool {
		return len(s.AccessLog()) >= requests && s.Stat(t, "cluster.gate.upstream_rq_active") == 0
	})
}

// reached returns what the backend got with a header of that value.
func (s gatewayStack) reached(header, value string) (requests []rig.Request) {
	for _, request := range s.backend.Requests() {
		if request.Header.Get(header) == value {
			requests = append(requests, request)
		}
	}
	return requests
}

func (s gatewayStack) sum(t *testing.T, series string, labels ...string) float64 {
	return s.gates[0].Metrics(t).Sum(series, labels...) + s.gates[1].Metrics(t).Sum(series, labels...)
}

// dial sends a request byte for byte, and leaves the connection to the caller.
func (s gatewayStack) dial(t *testing.T, request string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	return conn
}

// raw sends what Go's client would clean up or refuse.
func (s gatewayStack) raw(t *testing.T, line string, headers ...string) rig.Reply {
	if !strings.HasPrefix(strings.Join(headers, ""), "Host:") {
		headers = append([]string{"Host: api.example.com"}, headers...)
	}
	conn := s.dial(t, line+" HTTP/1.1\r\n"+strings.Join(headers, "\r\n")+"\r\n\r\n")
	method, _, _ := strings.Cut(line, " ")
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return rig.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

func gatewayRefused(t *testing.T, reply rig.Reply, status int, code string) {
	t.Helper()
	require.Equal(t, status, reply.Status, reply.Body)
	assert.Equal(t, "application/json", reply.Header.Get("Content-Type"))
	var body struct{ Error, Message string }
	reply.Decode(t, &body)
	assert.Equal(t, code, body.Error)
	assert.NotEmpty(t, body.Message)
}

// gatewayParallel sends n requests at once, and gives their replies as they come.
func gatewayParallel(t *testing.T, n int, url, body string, headers ...string) <-chan rig.Reply {
	replies := make(chan rig.Reply, n)
	for range n {
		go func() {
			reply, err := rig.Send(t.Context(), http.MethodPost, url, body, headers...)
			if err != nil {
				reply.Body = err.Error()
			}
			replies <- reply
		}()
	}
	return replies
}

// gatewayHold blocks a backend's handler until release closes or its caller leaves.
func gatewayHold(r *http.Request, release <-chan struct{}) {
	select {
	case <-release:
	case <-r.Context().Done():
	}
}
