package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

func TestGatewayManualsExamplesWork(t *testing.T) {
	text, err := os.ReadFile(rig.Path(t, "docs/gateway.md"))
	require.NoError(t, err)
	block := func(language string) string {
		return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(text)[1])
	}
	policy := rig.WriteFile(t, "policy.yaml", block("yaml"))
	for command := range strings.Lines(block("sh")) {
		result := rig.RunGate(t, nil, strings.Fields(strings.Replace(command, "policy.yaml", policy, 1))[1:]...)
		assert.Zero(t, result.Code, result)
	}

	rows := regexp.MustCompile("(?m)^\\| `([A-Z]+) (a\\.example\\S+)` \\| `?(\\w+)").FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		assert.Regexp(t, "(?m)^(route: +)?"+row[3], rig.RunGate(t, nil, "rules", "explain", policy, row[1], row[2]).Stdout)
	}

	s := gatewayStart(t, gatewayFaultyBackend, gatewayPolicy(t, "cost: 5", "forwardTicket: true")).behind(t, gatewayIdempotencyConfig)
	s.hangUp(t, "k")
	report := strings.Replace(block("json"), "from X-Gate-Ticket", s.backend.Requests()[0].Header.Get("X-Gate-Ticket"), 1)
	rig.Post(t, s.gates[0].URL+"/v1/gateway/settle", report, "X-Api-Key", gatewayKey)
	assert.Equal(t, "{}", s.pay(t, "/payments", "k").Body)
}
