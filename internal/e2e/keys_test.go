package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

// keysEntry is an enterprise key's entry, with any further fields.
func keysEntry(key, tenant string, more ...string) string {
	return fmt.Sprintf(`{"apiKey":%q,"apiKeyId":%q,"clientName":"Client","tier":"enterprise","permissions":["ratelimit_check","gateway"],"active":true%s}`,
		key, tenant, strings.Join(append([]string{""}, more...), ","))
}

func keysList(entries ...string) string { return "[" + strings.Join(entries, ",\n") + "]" }

// keysSettings lets a test poll with a refused key, and read metrics with none.
// It allows the built-in keys, to show that any other source turns them off.
func keysSettings(t *testing.T) rig.Env {
	t.Helper()
	return rig.BuiltInKeys().With(rig.Env{"AUTH_FAILED_ATTEMPTS_PER_MINUTE": "10000000", "METRICS_ADDR": rig.FreeAddr(t)})
}

func keysCheck(t *testing.T, gate *rig.Gate, key string) rig.Reply {
	t.Helper()
	return rig.Post(t, gate.URL+"/v1/ratelimit/check", `{"key":"k"}`, "Authorization", "Bearer "+key)
}

// keysAwait waits for one key to get a status on every Gate.
func keysAwait(t *testing.T, key string, status int, gates ...*rig.Gate) {
	t.Helper()
	for _, gate := range gates {
		rig.Await(t, fmt.Sprint(key, " to get ", status), func() bool { return keysCheck(t, gate, key).Status == status })
	}
}

func keysAwaitLog(t *testing.T, gate *rig.Gate, text string) {
	t.Helper()
	rig.Await(t, "the log to say "+text, func() bool { return strings.Contains(gate.Stderr(), text) })
}

// keysVault is a test's own corner of Secrets Manager.
type keysVault struct {
	client *secretsmanager.Client
	prefix string
}

func keysNewVault(t *testing.T, lists map[string]string) keysVault {
	t.Helper()
	v := keysVault{client: secretsmanager.NewFromConfig(rig.SharedAWS(t).Config()), prefix: rig.UniqueName("gate")}
	for name, list := range lists {
		_, err := v.client.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: v.id(name), SecretString: &list})
		require.NoError(t, err)
	}
	return v
}

func (v keysVault) id(name string) *string { return new(v.prefix + "/dev/" + name) }

func (v keysVault) put(t *testing.T, name, list string) {
	t.Helper()
	_, err := v.client.PutSecretValue(t.Context(), &secretsmanager.PutSecretValueInput{SecretId: v.id(name), SecretString: &list})
	require.NoError(t, err)
}

func (v keysVault) settings(t *testing.T) rig.Env {
	t.Helper()
	return keysSettings(t).With(rig.SharedAWS(t).Env(), rig.Env{"SECRETS_MANAGER_ENABLED": "true", "SECRETS_PREFIX": v.prefix, "SECRETS_CACHE_TTL": "200ms"})
}

func TestKeysRotateAndRevokeInSecretsManager(t *testing.T) {
	old, next := keysEntry("old-s3cret", "acme"), keysEntry("new-s3cret", "acme")
	vault := keysNewVault(t, map[string]string{"api-keys": keysList(old)})
	stream := eventsNewStream(t)
	first, second := rig.StartGate(t, vault.settings(t), stream.settings()), rig.StartGate(t, vault.settings(t))
	hash := func(gate *rig.Gate) string {
		var hashes string
		for _, sample := range gate.Metrics(t).Select("gate_config_info", "source", "keys") {
			hashes += string(sample.Metric["hash"])
		}
		return hashes
	}
	before := hash(first)
	assert.Equal(t, before, hash(second))
	assert.Equal(t, http.StatusOK, keysCheck(t, first, "old-s3cret").Status)
	assert.Equal(t, http.StatusUnauthorized, keysCheck(t, first, "new-s3cret").Status)
	assert.Equal(t, http.StatusUnauthorized, keysCheck(t, first, "test-api-key").Status)

	vault.put(t, "api-keys", keysList(old, next))
	keysAwait(t, "new-s3cret", http.StatusOK, first, second)
	assert.Equal(t, http.StatusOK, keysCheck(t, first, "old-s3cret").Status)
	rig.Await(t, "one new hash", func() bool { return hash(first) != before && hash(first) == hash(second) })

	vault.put(t, "api-keys", keysList(next))
	keysAwait(t, "old-s3cret", http.StatusUnauthorized, first, second)
	assert.Equal(t, http.StatusOK, keysCheck(t, first, "new-s3cret").Status)

	vault.put(t, "api-keys", keysList(strings.Replace(next, "true", "false", 1)))
	keysAwait(t, "new-s3cret", http.StatusUnauthorized, first, second)

	first.Stop(t)
	assert.Equal(t, []string{"acme added", "acme revoked", "acme revoked"}, stream.read(t).show("audit_key_change", "tenant", "change"))
	assert.NotContains(t, first.Stderr()+fmt.Sprint(stream.read(t)), "s3cret")
}

func TestKeysFromSeveralSourcesAddUpAndFailApart(t *testing.T) {
	vault := keysNewVault(t, map[string]string{"one": "\uFEFF" + keysList(keysEntry("key-1", "one"))})
	_, err := vault.client.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{
		Name: vault.id("two"), SecretBinary: []byte(keysList(keysEntry("key-2", "two"))),
	})
	require.NoError(t, err)
	gate := rig.StartGate(t, vault.settings(t), rig.Env{
		"API_KEYS_SECRET_NAME": "one, two,one,", "API_KEYS_FILE": rig.WriteFile(t, "keys.json", keysList(keysEntry("key-3", "three"))),
	})
	assert.InDelta(t, 3, gate.Metrics(t).Sum("gate_api_keys"), 0)

	_, err = vault.client.DeleteSecret(t.Context(), &secretsmanager.DeleteSecretInput{SecretId: vault.id("one"), ForceDeleteWithoutRecovery: new(true)})
	require.NoError(t, err)
	keysAwaitLog(t, gate, "secret "+*vault.id("one"))
	vault.put(t, "two", "[]")
	keysAwait(t, "key-2", http.StatusUnauthorized, gate)
	assert.Equal(t, http.StatusOK, keysCheck(t, gate, "key-1").Status)
	assert.Equal(t, http.StatusOK, keysCheck(t, gate, "key-3").Status)
	assert.InDelta(t, 1, gate.Metrics(t).Sum("gate_reload_failing", "source", "keys"), 0)
}

func TestKeysFileReloads(t *testing.T) {
	const goldPolicy = "profiles:\n  gold: {capacity: 5000, refillRatePerSecond: 500, ttlSeconds: 3600}\n"
	acme, globex := keysEntry("acme-s3cret", "acme"), keysEntry("globex-s3cret", "globex")
	path, policy := rig.WriteFile(t, "keys.json", keysList(acme, globex)), rig.WriteFile(t, "policy.yaml", goldPolicy)
	gate := rig.StartGate(t, keysSettings(t), rig.Env{"API_KEYS_FILE": path, "POLICY_FILE": policy})
	write := func(path, text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
	awaitLimit := func(limit string) {
		rig.Await(t, "a limit of "+limit, func() bool { return keysCheck(t, gate, "acme-s3cret").Header.Get("X-RateLimit-Limit") == limit })
	}
	assert.Equal(t, http.StatusUnauthorized, keysCheck(t, gate, "admin-api-key").Status)

	write(path, "["+acme+",]")
	keysAwaitLog(t, gate, "remove the comma")
	assert.Equal(t, http.StatusOK, keysCheck(t, gate, "globex-s3cret").Status, "a broken file changes nothing")

	write(path, keysList(keysEntry("acme-s3cret", "acme", `"profile":"gold"`), keysEntry("globex-s3cret", "globex", `"expires_at":"2020-01-01T00:00:00Z"`)))
	awaitLimit("5000")
	assert.Equal(t, http.StatusUnauthorized, keysCheck(t, gate, "globex-s3cret").Status)

	write(policy, strings.Replace(goldPolicy, "gold", "silver", 1))
	keysAwaitLog(t, gate, "its tier's applies")
	awaitLimit("10000")
	assert.NotContains(t, gate.Stderr(), "s3cret")
}

func TestKeysThatAreWrongStopTheStart(t *testing.T) {
	file := func(entries ...string) rig.Env {
		return rig.Env{"API_KEYS_FILE": rig.WriteFile(t, "keys.json", keysList(entries...))}
	}
	for want, settings := range map[string]rig.Env{
		`entry 1 (apiKeyId "acme"): tier "gold"`:   file(strings.Replace(keysEntry("s3cret", "acme"), "enterprise", "gold", 1)),
		`apiKeyId "acme": profile "gold"`:          file(keysEntry("s3cret", "acme", `"profile":"gold"`)),
		"no key is active":                         file(),
		"API_KEYS_FILE nowhere.json":               {"API_KEYS_FILE": "nowhere.json"},
		"/dev/api-keys: operation error Secrets M": keysNewVault(t, nil).settings(t),
		"API_KEYS_SECRET_NAME: ":                   {"SECRETS_MANAGER_ENABLED": "true", "API_KEYS_SECRET_NAME": ","},
	} {
		result := rig.RunGate(t, rig.BuiltInKeys().With(rig.Env{"STORAGE_BACKEND": "in-memory"}, settings), "serve")
		assert.NotZero(t, result.Code)
		assert.Contains(t, result.Stderr, want)
		assert.NotContains(t, result.Stderr, "s3cret")
	}
}

func TestKeysNewPrintsAKeyAndAnEntryThatWork(t *testing.T) {
	printed := rig.RunGate(t, nil, "keys", "new", "--id", "acme", "--name", "Acme Inc", "--tier", "premium")
	paragraphs := strings.Split(printed.Stdout, "\n\n")
	require.Len(t, paragraphs, 4, printed)
	key, entry := paragraphs[1], paragraphs[3]
	assert.NotContains(t, entry, key)

	var scripted struct {
		APIKey string
		Entry  json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(rig.RunGate(t, nil, "keys", "new", "--json", "--permissions", "admin,admin_metrics").Stdout), &scripted))

	gate := rig.StartGate(t, rig.Env{"API_KEYS_FILE": rig.WriteFile(t, "keys.json", keysList(entry, string(scripted.Entry)))})
	assert.Equal(t, "1000", keysCheck(t, gate, key).Header.Get("X-RateLimit-Limit"))
	assert.Equal(t, http.StatusForbidden, keysCheck(t, gate, scripted.APIKey).Status)
	assert.Equal(t, http.StatusOK, rig.Get(t, gate.URL+"/metrics", "X-Api-Key", scripted.APIKey).Status)

	for flag, want := range map[string]string{"--tier=gold": `tier "gold" is not one of`, "--expires-at=2020-01-31T00:00:00Z": "has passed"} {
		refused := rig.RunGate(t, nil, "keys", "new", flag)
		assert.NotZero(t, refused.Code, flag)
		assert.Empty(t, refused.Stdout, flag)
		assert.Contains(t, refused.Stderr, want)
	}
}
