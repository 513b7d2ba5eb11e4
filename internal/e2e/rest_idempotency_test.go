package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gate/gate/internal/rig"
)

const (
	restNew = `{"status":"new","idempotencyKey":"k","originalResponse":null,"firstSeenAt":null,
		"message":null,"error":null,"claimId":"<uuid>"}`
	restInProgress = `{"status":"in_progress","idempotencyKey":"k","originalResponse":null,"firstSeenAt":"<time>",
		"message":"Operation is currently being processed","error":null,"claimId":null}`
	restConflict = `{"status":"conflict","idempotencyKey":"k","originalResponse":null,"firstSeenAt":null,
		"message":"Request body does not match the original request for this idempotency key","error":"idempotency_conflict","claimId":null}`

	restCompleted = `{"idempotencyKey":"k","status":"completed","message":null,"error":null}`
	restFailed    = `{"idempotencyKey":"k","status":"failed","message":null,"error":null}`

	restKeyK     = `{"idempotencyKey":"k"}`
	restResponse = `{"statusCode":201,"body":"made"}`
)

func restDuplicate(response string) string {
	return `{"status":"duplicate","idempotencyKey":"k","originalResponse":` + response +
		`,"firstSeenAt":"<time>","message":null,"error":null,"claimId":null}`
}

// restCannotEnd checks that neither complete nor fail applies to the key "k".
func restCannotEnd(c restClient, claimID any, why string) {
	c.t.Helper()
	const refused = `{"idempotencyKey":"k","status":"conflict","message":"%s - %s","error":"not_pending"}`
	body := fmt.Sprintf(`{"statusCode":500,"body":"late","claimId":%s}`, restJSON(claimID))
	c.post(restComplete("k"), body).is(409, fmt.Sprintf(refused, "Could not store response", why))
	c.post(restFail("k"), body).is(409, fmt.Sprintf(refused, "Could not mark failed", why))
}

const (
	restNotPending   = "key may not exist or is not pending"
	restClaimedAgain = "the key was claimed again since this claimId was issued"
)

func TestRESTClaimIsCompletedAndReplayed(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start()
		const claim, other = `{"idempotencyKey":"k","requestBody":"{\"a\":1}"}`, `{"idempotencyKey":"k","requestBody":"{\"a\": 1}"}`
		restCannotEnd(c, nil, restNotPending)

		before := time.Now().Truncate(time.Millisecond)
		id := c.post(restClaim, claim).is(200, restNew).field("claimId")
		firstSeen := c.post(restClaim, claim).is(202, restInProgress).time("firstSeenAt")
		assert.WithinRange(t, firstSeen, before, time.Now())
		c.post(restClaim, restKeyK).is(202, restInProgress)
		c.post(restClaim, other).is(409, restConflict)
		c.post(restClaim, `{"idempotencyKey":"k","requestBody":""}`).is(409, restConflict)
		restCannotEnd(c.as("free"), id, restNotPending)
		c.as("free").post(restClaim, other).is(200, restNew)

		const response = `"statusCode":201,"body":"{\"id\":\"<é\u0000😀>\"}","headers":{"Content-Type":"a/b","content-type":""}`
		c.post(restComplete("k"), `{`+response+`,"claimId":"`+id+`"}`).is(200, restCompleted)
		restCannotEnd(c, nil, restNotPending)
		restCannotEnd(c, id, restNotPending)
		assert.Equal(t, firstSeen, c.post(restClaim, claim).is(200, restDuplicate(`{`+response+`}`)).time("firstSeenAt"))
		c.post(restClaim, other).is(409, restConflict)
	})
}

func TestRESTFailedClaimIsClaimedAgain(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start()
		first := c.post(restClaim, restKeyK).is(200, restNew).field("claimId")
		c.post(restClaim, `{"idempotencyKey":"k","requestBody":"the claim has none"}`).is(202, restInProgress)
		c.post(restFail("k"), `{"claimId":"`+first+`"}`).is(200, restFailed)
		restCannotEnd(c, nil, restNotPending)

		for _, body := range []string{"", "\r\n", "{}", `{"claimId":null}`} {
			assert.NotEqual(t, first, c.post(restClaim, restKeyK).is(200, restNew).field("claimId"))
			restCannotEnd(c, first, restClaimedAgain)
			c.post(restFail("k"), body).is(200, restFailed)
		}
		c.post(restClaim, restKeyK).is(200, restNew)
		c.post(restComplete("k"), restResponse).is(200, restCompleted)
		c.post(restClaim, restKeyK).is(200, restDuplicate(`{"statusCode":201,"body":"made","headers":{}}`))
	})
}

func TestRESTClaimLivesForItsTTL(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c, capped := start(), start(rig.Env{"IDEMPOTENCY_MAX_TTL_SECONDS": "1"})
		for _, ttl := range []string{"0", "-5"} {
			c.post(restClaim, `{"idempotencyKey":"k","ttl":`+ttl+`}`).isError(400, "validation_error", "ttl must be positive")
		}
		first := c.post(restClaim, `{"idempotencyKey":"k","ttl":1}`).is(200, restNew).field("claimId")
		c.post(restClaim, `{"idempotencyKey":"kept"}`).has(200)
		capped.post(restClaim, `{"idempotencyKey":"k","ttl":9223372036854775807}`).is(200, restNew)
		brief := start(rig.Env{"IDEMPOTENCY_DEFAULT_TTL": "1"})
		brief.post(restClaim, restKeyK).is(200, restNew)

		time.Sleep(1100 * time.Millisecond)
		restCannotEnd(c, nil, restNotPending)
		for _, expired := range []restClient{c, capped, brief} {
			expired.post(restClaim, restKeyK).is(200, restNew)
		}
		restCannotEnd(c, first, restClaimedAgain)
		assert.Equal(t, "in_progress", c.post(restClaim, `{"idempotencyKey":"kept"}`).field("status"))
	})
}

func TestRESTStoresAResponseOf350KiB(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start()
		const room = 358_400 - len(`{"statusCode":200,"body":"","headers":{},"completedAt":"2027-01-01T00:00:00.000Z"}`)
		complete := func(body string) restAnswer {
			return c.post(restComplete("k"), `{"statusCode":200,"body":"`+body+`"}`)
		}
		tooLarge := complete(strings.Repeat("a", room+1)).isError(413, "response_too_large", "<text>")
		assert.Contains(t, tooLarge.field("message"), "The response to store is 358401 bytes encoded; ")

		c.post(restClaim, `{"idempotencyKey":"k","requestBody":"`+strings.Repeat("b", 10<<20)+`"}`).is(200, restNew)
		complete(strings.Repeat(`\"`, room/2+1)).isError(413, "response_too_large", "<text>")
		c.post(restClaim, restKeyK).is(202, restInProgress)

		complete(strings.Repeat(`\u0061`, room)).is(200, restCompleted)
		c.post(restClaim, restKeyK).is(200, restDuplicate(`{"statusCode":200,"body":"`+strings.Repeat("a", room)+`","headers":{}}`))
	})
}
