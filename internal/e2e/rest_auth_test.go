package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

const restMissingKey = "Missing API key in Authorization header"

func TestRESTReadsTheKeyFromEitherHeader(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		nobody := start().as("")
		for limit, ways := range map[string][][]string{
			"20": {
				{"Authorization", "Bearer free"},
				{"Authorization", "bEARER free"},
				{"Authorization", "ApiKey free"},
				{"Authorization", "apikey free"},
				{"X-Api-Key", "free"},
				{"Authorization", "Bearer free", "X-Api-Key", "basic"},
			},
			"100": {{"Authorization", "Basic free", "X-Api-Key", "basic"}},
		} {
			for _, headers := range ways {
				assert.Equal(t, limit, nobody.get(restStatus+"k", headers...).has(200).field("limit"), headers)
			}
		}
		nobody.get(restStatus+"k").isError(401, "unauthorized", restMissingKey)
		nobody.get(restStatus+"k", "Authorization", "Basic free").isError(401, "unauthorized", restMissingKey)
		nobody.get(restStatus+"k?api_key=free").isError(401, "unauthorized", restMissingKey)
		nobody.as("wrong").get(restStatus+"k", "X-Api-Key", "free").isError(401, "unauthorized", "Invalid API key")
		nobody.as("inactive").get(restStatus+"k").isError(401, "unauthorized", "Invalid API key")
	})
}

func TestRESTRoutesNeedTheirOwnPermission(t *testing.T) {
	restOnEachStore(t, func(_ *testing.T, start restStarter) {
		c := start()
		for _, route := range []struct {
			method, path, body, needs string
			status                    int
		}{
			{"POST", restCheck, `{"key":"k"}`, "RateLimitCheck", 200},
			{"GET", restStatus + "k", "", "RateLimitStatus", 200},
			{"POST", restClaim, `{"idempotencyKey":"k"}`, "IdempotencyCheck", 200},
			{"POST", restComplete("k"), `{"statusCode":200,"body":""}`, "IdempotencyComplete", 409},
			{"POST", restFail("k"), "", "IdempotencyComplete", 409},
			{"POST", restQuota, `{"userId":"u","estimatedInputTokens":1}`, "QuotaCheck", 200},
			{"POST", restReconcile, `{"reservationId":"r","actualInputTokens":1,"actualOutputTokens":1}`, "QuotaReconcile", 404},
			{"GET", "/metrics", "", "AdminMetrics", 200},
			{"POST", "/v1/gateway/settle", `{"ticket":"forged"}`, "Mesh", 400},
			{"POST", "/json", restDescriptor, "Mesh", 200},
			{"GET", "/rlconfig", "", "Mesh", 200},
		} {
			c.as("").send(route.method, route.path, route.body).isError(401, "unauthorized", restMissingKey)
			for _, body := range []string{route.body, "not even JSON"} {
				c.as("without-"+route.needs).send(route.method, route.path, body).
					isError(403, "forbidden", "Insufficient permissions: "+route.needs+" required")
			}
			c.as("only-Gateway").send(route.method, route.path, route.body).has(403)
			c.as("only-"+route.needs).send(route.method, route.path, route.body).has(route.status)
		}
		c.as("without-RateLimitCheck").get(restStatus+"k").is(200, `{"key":"k","tokensRemaining":20,"limit":20,"resetAt":"<time>"}`)
	})
}

func TestRESTUnknownRoutesNeedAKeyAndThenAre404(t *testing.T) {
	restOnEachStore(t, func(_ *testing.T, start restStarter) {
		c := start()
		for _, request := range []string{
			"GET /v1/nope", "GET /", "GET " + restCheck, "PUT " + restCheck, "OPTIONS " + restCheck, "BREW " + restCheck,
			"POST " + restCheck + "/", "POST /" + restCheck, "POST " + restStatus + "k", "GET " + restStatus, "GET " + restStatus + "a/b",
			"POST /health", "DELETE /metrics", "GET /HEALTH",
			"GET /dashboard", "GET /dashboard/api/config", "POST /dashboard/api/config", "POST /dashboard/api/check",
			"GET /dashboard/api/status", "GET /dashboard/api/stats", "GET /v1/ratelimit/dashboard/stats",
		} {
			method, path, _ := strings.Cut(request, " ")
			c.as("").send(method, path, "").isError(401, "unauthorized", restMissingKey)
			c.send(method, path+"?secret=1", "").isError(404, "not_found", "No route for "+request)
		}
	})
}

func restIsThrottled(a restAnswer) {
	a.t.Helper()
	wait, err := strconv.Atoi(a.has(429).Header.Get("Retry-After"))
	require.NoError(a.t, err)
	assert.True(a.t, wait >= 1 && wait <= 60, wait)
	a.is(429, fmt.Sprintf(`{"error":"rate_limited","message":"Rate limited. Retry after %d seconds","retryAfter":%[1]d}`, wait))
}

func TestRESTThrottlesAKeyThatSendsTooFast(t *testing.T) {
	restOnEachStore(t, func(_ *testing.T, start restStarter) {
		c := start(rig.Env{"AUTH_RATE_LIMIT_PER_MINUTE": "3"})
		c.get(restStatus + "k").has(200)
		c.get("/metrics").has(403)
		c.get("/nope").has(404)
		restIsThrottled(c.post(restCheck, `{"key":"k"}`))
		restIsThrottled(c.post(restQuota, `{}`))
		restIsThrottled(c.get("/nope"))
		c.as("free").get(restStatus + "k").has(200)
		c.get("/health").has(200)
	})
}

func TestRESTThrottlesASourceOfUnknownKeys(t *testing.T) {
	restOnEachStore(t, func(_ *testing.T, start restStarter) {
		c := start()
		for i := range 20 {
			c.as("").get(restStatus + "k").has(401) // not counted
			c.as("guess").get(restStatus+"k", "X-Forwarded-For", fmt.Sprint("192.0.2.", i)).has(401)
		}
		restIsThrottled(c.as("guess").get(restStatus + "k"))
		restIsThrottled(c.get(restStatus+"k", "X-Forwarded-For", "192.0.2.99"))
		c.as("").get(restStatus+"k").isError(401, "unauthorized", restMissingKey)
	})
}

func TestRESTTrustsOnlyTheLastForwardedAddress(t *testing.T) {
	c := restStart(t, rig.Env{"AUTH_TRUST_FORWARDED_FOR": "true", "AUTH_FAILED_ATTEMPTS_PER_MINUTE": "1"})
	const forwarded = "X-Forwarded-For"
	c.as("guess").get("/nope", forwarded, "192.0.2.1, 192.0.2.2").has(401)
	for _, same := range [][]string{
		{forwarded, "192.0.2.2"},
		{forwarded, "192.0.2.7,192.0.2.2:4711"},
		{forwarded, "::ffff:192.0.2.2"},
		{forwarded, "192.0.2.7", forwarded, "192.0.2.2"},
	} {
		restIsThrottled(c.get("/nope", same...))
	}
	c.get("/nope", forwarded, "192.0.2.2, 192.0.2.1").has(404)

	// What is not an address counts against the connection's.
	c.get("/nope").has(404)
	c.as("guess").get("/nope", forwarded, "junk").has(401)
	restIsThrottled(c.get("/nope", forwarded, "other junk"))
}

func TestRESTThrottlesAtAThousandAMinuteByDefault(t *testing.T) {
	c := restStart(t)
	for range 1000 {
		require.Equal(t, 404, rig.Get(t, c.gate.URL+"/nope", "X-Api-Key", c.key).Status)
	}
	restIsThrottled(c.get("/nope"))
}

func TestRESTEchoesOrMakesARequestID(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start()
		const header, id = "X-Request-Id", `my "id" <1>`
		c.get("/health", header, id).has(200, header, id)
		c.post(restCheck, `{"key":"k"}`, header, id).has(200, header, id)
		c.post(restCheck, `{`, header, id).has(400, header, id)
		c.as("").get("/metrics", header, id).has(401, header, id)
		c.get("/metrics", header, id).has(403, header, id)
		c.get("/nope", header, id).has(404, header, id)
		c.post(restCheck, `{}`, header, id).has(422, header, id)

		for _, odd := range []string{strings.Repeat("x", 2000), "a\tb", "\xff", "zürich-1"} {
			c.post(restCheck, `{}`, header, odd).has(422, header, odd)
		}

		first, second := c.get("/health").Header.Get(header), c.get("/health", header, "").Header.Get(header)
		assert.NoError(t, uuid.Validate(first))
		assert.NoError(t, uuid.Validate(second))
		assert.NotEqual(t, first, second)
	})
}
