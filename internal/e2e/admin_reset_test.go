package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/httpapi"
	"github.com/gate/gate/internal/rig"
)

// An adminBlock is one way for a customer to be refused.
type adminBlock struct {
	about  string
	send   func(replica int) rig.Reply
	limit  int64              // that show must give
	action string             // in the audit event
	known  httpapi.AdminQuery // the same record, by the names that people know
}

func adminBlocks(f *adminFleet) []adminBlock {
	long := strings.Repeat("é/ ", 150) + "x" // longer than a log line keeps of a caller's text
	envoy := func(key, path string, headers ...string) func(int) rig.Reply {
		return func(replica int) rig.Reply { return f.get(replica, path, append(headers, "X-Api-Key", key)...) }
	}
	rest := func(key, path string, body map[string]any) func(int) rig.Reply {
		return func(replica int) rig.Reply { return f.rest(replica, key).post(path, restJSON(body)).Reply }
	}
	check := func(key string) func(int) rig.Reply { return rest("acme-key", restCheck, map[string]any{"key": key}) }
	reserve := func(user string) func(int) rig.Reply {
		return rest("globex-key", restQuota, map[string]any{"userId": user, "estimatedInputTokens": 500})
	}
	users := 0
	const bucket, counter, quota = "reset_bucket", "reset_counter", "reset_quota"
	return []adminBlock{
		{"the gateway's bucket", envoy("acme-key", "/"), 3, bucket, adminNamed("acme", "gateway")},
		{"a REST key", check("user:42/a b#c"), 3, bucket, adminNamed("acme", "user:42/a b#c")},
		{"a long REST key", check(long), 3, bucket, adminNamed("acme", long)},
		{"a route's bucket", envoy("globex-key", "/export"), 2, bucket, adminNamed("globex", "export")},
		{"a public route's bucket", envoy("", "/status"), 2, bucket, adminPaste("status")},
		{"a header's bucket", envoy("globex-key", "/search", "X-User-Id", "alice"), 2, bucket, adminNamed("globex", "search/x-user-id=alice")},
		{"a long header's bucket", envoy("globex-key", "/search", "X-User-Id", long), 2, bucket, adminNamed("globex", "search/x-user-id="+long)},
		{"an address's bucket", envoy("", "/docs"), 2, bucket, adminPaste("docs/@address=127.0.0.1")},
		{"one of a rule's limits", envoy("globex-key", "/limited"), 2, counter, adminEntriesOf("example", "path=limited")},
		{"a long descriptor", envoy("globex-key", "/", "X-Device", long), 2, counter, adminEntriesOf("example", "device="+long)},
		{"a masked descriptor", envoy("globex-key", "/", "X-Session", "a=b"), 2, counter, adminEntriesOf("example", "session=a=b")},
		{"a quota at the gateway", envoy("globex-key", "/chat", "X-User-Id", "bob"), 1000, quota, adminNamed("globex", "bob")},
		{"a quota over REST", reserve("carol"), 1000, quota, adminNamed("globex", "carol")},
		{"a long name's quota", reserve(long), 1000, quota, adminNamed("globex", long)},
		{"a shared org's quota", func(replica int) rig.Reply {
			users++
			return envoy("partner-key", "/chat", "X-User-Id", fmt.Sprint(users))(replica)
		}, 1000, quota, adminNamed("partner", "partners")},
	}
}

// exhaust sends until both replicas refuse, and returns the second's refusal.
func (b adminBlock) exhaust(t *testing.T) (refusal rig.Reply) {
	for replica := range 2 {
		for range 4 {
			refusal = b.send(replica)
		}
		require.Equal(t, http.StatusTooManyRequests, refusal.Status, "%s: %s", b.about, refusal.Body)
	}
	return refusal
}

func adminFigures(t *testing.T, r httpapi.AdminRecord) (limit, remaining int64) {
	if r.Quota != nil {
		return r.Quota.Limit, r.Quota.Remaining
	}
	require.NotNil(t, r.Allowance.Limit, r.Name)
	return r.Allowance.Limit.Capacity, r.Allowance.Limit.Remaining
}

func TestAdminTracesEachKindOf429ToItsRecordAndResetsIt(t *testing.T) {
	for way, do := range adminWays {
		t.Run(way, func(t *testing.T) {
			stream := eventsNewStream(t)
			f := adminStart(t, "envoy/envoy.yaml", stream.settings())
			blocks := adminBlocks(f)
			lines := make([]adminLine, len(blocks))
			for i, b := range blocks {
				lines[i] = f.logged(1, b.exhaust(t))
			}
			var audit []string
			for i, b := range blocks {
				line := lines[i]
				assert.NotEmpty(t, line.Route+line.Rule, b.about)
				assert.Contains(t, line.Reason, "_exceeded", b.about)

				// Each is still spent, so no reset before it has reached too far.
				record := do.one(f, 0, "show", adminPaste(line.Bucket))
				limit, remaining := adminFigures(t, record)
				assert.Equal(t, line.Bucket, record.Name, b.about)
				assert.Equal(t, b.limit, limit, b.about)
				assert.Zero(t, remaining, b.about)
				for _, q := range []httpapi.AdminQuery{b.known, adminNamed(line.Tenant, line.Bucket)} {
					same, refusal := do(f, 1, "show", q)
					assert.True(t, slices.ContainsFunc(same, func(r httpapi.AdminRecord) bool { return r.Name == line.Bucket }), "%s: %s", b.about, refusal)
				}

				_, remaining = adminFigures(t, do.one(f, i%2, "reset", adminPaste(line.Bucket)))
				assert.Zero(t, remaining, "%s: a reset tells how it stood", b.about)
				_, remaining = adminFigures(t, do.one(f, 1-i%2, "show", adminPaste(line.Bucket)))
				assert.Equal(t, b.limit, remaining, b.about)
				audit = append(audit, fmt.Sprint("oncall ", b.action, " ", record.Tenant, " ", line.Bucket, " true"))
			}
			time.Sleep(adminResetBound)
			for _, b := range blocks {
				for replica := range 2 {
					assert.Equal(t, http.StatusOK, b.send(replica).Status, "%s on replica %d", b.about, replica)
				}
				b.exhaust(t) // the limit still holds
			}

			var log string
			for _, gate := range f.gates {
				gate.Stop(t)
				log += gate.Stderr()
			}
			assert.ElementsMatch(t, audit, stream.read(t).show("audit_admin_change", "actor", "action", "tenant", "target", "confirmed"))
			assert.Equal(t, len(blocks), strings.Count(log, "an operator changed a record"))
		})
	}
}

func TestAdminNamesThatAreWrongChangeNothing(t *testing.T) {
	f := adminStart(t, "")
	f.rest(0, "acme-key").post(restCheck, `{"key":"alice","cost":3}`).has(http.StatusOK)
	f.rest(0, "acme-key").post(restQuota, `{"userId":"alice","estimatedInputTokens":5}`).has(http.StatusOK)
	for _, do := range adminWays {
		for _, c := range []struct {
			verb string
			q    httpapi.AdminQuery
			want string
		}{
			{"reset", adminNamed("acne", "alice"), `no active key has the tenant "acne"`},
			{"show", adminNamed("acne", "gateway"), `no active key has the tenant "acne"`},
			{"reset", adminNamed("acme", "Alice"), "mistyped"},
			{"reset", adminNamed("globex", "bucket/acme/alice"), "mistyped"},
			{"reset", adminPaste("bucket/acme/alic"), "mistyped"},
			{"reset", adminPaste("alice"), "give the tenant too"},
			{"reset", adminEntriesOf("exmaple", "device=1"), `they have ["example"]`},
			{"reset", adminEntriesOf("example", "devise=1"), "gate rules explain"},
			{"reset", adminEntriesOf("example", "device=1"), "nothing is counted"},
			{"reset", adminNamed("acme", "alice"), "bucket/acme/alice, quota/acme/user/alice"},
			{"release", adminNamed("acme", "alice"), "no such record"},
			{"release", adminPaste("bucket/acme/alice"), "reset and not released"},
		} {
			do.refused(f, c.verb, c.q, c.want)
		}
	}
	oncall := f.rest(1, adminKey)
	for body, status := range map[string]int{
		`{}`: 400, `{"tenant":"acme"}`: 400, `{"domain":"example"}`: 400, `{"name":"x","domain":"example","entries":["a"]}`: 400,
		`{"name":"` + strings.Repeat("x", 4097) + `"}`: 400, `{"name":5}`: 422, `{"entries":"a=b"}`: 422, `name`: 400,
		`{"name":"bucket/acme/bob"}`: 404, `{"tenant":"acme","name":"alice"}`: 409,
	} {
		oncall.post("/v1/admin/reset", body).has(status)
	}
	for _, count := range []string{"0", "1001", "ten", ""} {
		oncall.get("/v1/admin/top?count=" + count).has(http.StatusBadRequest)
	}
	oncall.get("/v1/admin/top").is(http.StatusOK, `{"busiest":[],"mostRefused":[]}`)

	both, _ := adminByRoute(f, 1, "show", adminNamed("acme", "alice"))
	require.Len(t, both, 2)
	assert.EqualValues(t, 3, both[0].Allowance.Used)
	assert.EqualValues(t, 5, both[1].Quota.Reserved)
	assert.NotContains(t, f.gates[0].Stderr()+f.gates[1].Stderr(), "an operator changed")
}

func TestAdminSaysWhenTheStoreFails(t *testing.T) {
	proxy := rig.StartProxy(t, rig.SharedAWS(t))
	f := adminStart(t, "", proxy.Env())
	f.rest(0, "acme-key").post(restCheck, `{"key":"k","cost":3}`).has(http.StatusOK)
	oncall, name := f.rest(0, adminKey), `{"name":"bucket/acme/k"}`

	proxy.Set(rig.Fault{Effect: rig.Fail, Ops: rig.Writes()})
	assert.Contains(t, oncall.post("/v1/admin/reset", name).has(http.StatusServiceUnavailable).Body, "may not have been made")
	keysAwaitLog(t, f.gates[0], `"confirmed":false`)

	proxy.Set(rig.Fault{Effect: rig.Fail})
	oncall.post("/v1/admin/show", name).has(http.StatusServiceUnavailable)
	adminWay(adminByCommand).refused(f, "show", adminPaste("bucket/acme/k"), "could not be read")
	assert.Contains(t, oncall.get("/v1/admin/top").has(http.StatusOK).field("busiest"), "bucket/acme/k")
}
