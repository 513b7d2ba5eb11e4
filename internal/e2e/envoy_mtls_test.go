package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

// envoyMTLSGate runs `gate dev` with the settings in mtls.yaml's opening comment.
func envoyMTLSGate(t *testing.T, dir string) *rig.Gate {
	config, err := os.ReadFile(rig.Path(t, "envoy/mtls.yaml"))
	require.NoError(t, err)
	settings := rig.Env{}
	for _, setting := range regexp.MustCompile(`(GRPC_\w+)=(\S+)`).FindAllStringSubmatch(string(config), -1) {
		settings[setting[1]] = strings.Replace(setting[2], "certs/", dir+"/certs/", 1)
	}
	require.Equal(t, "mtls", settings["GRPC_AUTH"])
	return rig.StartDev(t, settings)
}

func envoyCertificates(t *testing.T) (dir string) {
	dir = t.TempDir()
	rig.WriteCertificates(t, filepath.Join(dir, "certs"), "gate", "envoy", "other")
	return dir
}

// envoyUseCertificate puts the certificate and key at one path in the place of another's.
func envoyUseCertificate(t *testing.T, from, as string) {
	for _, suffix := range []string{".pem", "-key.pem"} {
		require.NoError(t, os.Rename(from+suffix, as+suffix))
	}
}

func TestEnvoyMutualTLS(t *testing.T) {
	dir := envoyCertificates(t)
	gate := envoyMTLSGate(t, dir)
	s := envoyStart(t, "mtls.yaml", dir, gate)
	assert.Equal(t, http.StatusOK, s.get("/", "test-api-key").Status)
	assert.Equal(t, http.StatusUnauthorized, s.get("/", "").Status)
	assert.Positive(t, s.Stat(t, "cluster.gate.ssl.handshake"))
	assert.Equal(t, http.StatusServiceUnavailable, envoyStart(t, "auth.yaml", "", gate).get("/", "test-api-key").Status, "an Envoy without TLS")
	s.failsClosedWithout(gate)
}

func TestEnvoyMutualTLSRefusesTheWrongCertificateOnEitherSide(t *testing.T) {
	for _, side := range []string{"envoy", "gate"} {
		for _, wrong := range []string{"name", "authority"} {
			t.Run(side+" has another "+wrong, func(t *testing.T) {
				dir := envoyCertificates(t)
				from := filepath.Join(dir, "certs", "other")
				if wrong == "authority" {
					from = filepath.Join(envoyCertificates(t), "certs", side)
				}
				envoyUseCertificate(t, from, filepath.Join(dir, "certs", side))
				s := envoyStart(t, "mtls.yaml", dir, envoyMTLSGate(t, dir))
				assert.Equal(t, http.StatusServiceUnavailable, s.get("/", "test-api-key").Status)
				assert.Empty(t, s.backend.Requests())
			})
		}
	}
}
