package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

type idempotencyAnswer struct {
	Status, ClaimID  string
	OriginalResponse struct{ Body string }
}

func idempotencyCheck(t *testing.T, gate *rig.Gate, apiKey, key string) (answer idempotencyAnswer) {
	t.Helper()
	rig.Post(t, gate.URL+"/v1/idempotency/check", `{"idempotencyKey":"`+key+`"}`, "X-Api-Key", apiKey).Decode(t, &answer)
	return answer
}

// idempotencyRace has 50 callers check one key, and sorts their answers by status.
func idempotencyRace(t *testing.T, trio *ledgersTrio, key string) map[string][]idempotencyAnswer {
	t.Helper()
	answers := map[string][]idempotencyAnswer{}
	for _, reply := range trio.race(t, 50, func(int) (string, string) { return "/v1/idempotency/check", `{"idempotencyKey":"` + key + `"}` }) {
		var answer idempotencyAnswer
		reply.Decode(t, &answer)
		answers[answer.Status] = append(answers[answer.Status], answer)
	}
	return answers
}

func TestIdempotencyAcrossThreeProcesses(t *testing.T) {
	trio := startLedgersTrio(t)

	t.Run("50 racers get one new, each time the key is free", func(t *testing.T) {
		for range 3 {
			answers := idempotencyRace(t, trio, "raced")
			require.Len(t, answers["new"], 1)
			require.Len(t, answers["in_progress"], 49)
			failed := rig.Post(t, trio.gates[0].URL+"/v1/idempotency/raced/fail", `{"claimId":"`+answers["new"][0].ClaimID+`"}`, "X-Api-Key", ledgersKey)
			require.Equal(t, http.StatusOK, failed.Status)
		}
	})

	t.Run("of racing completions one stands, and is replayed whole", func(t *testing.T) {
		require.Equal(t, "new", idempotencyCheck(t, trio.gates[0], ledgersKey, "big").Status)
		body := func(i int) string { return strings.Repeat(fmt.Sprint(i), 349<<10) }
		var winners []int
		for i, reply := range trio.race(t, 6, func(i int) (string, string) {
			return "/v1/idempotency/big/complete", `{"statusCode":200,"body":"` + body(i) + `"}`
		}) {
			if reply.Status == http.StatusOK {
				winners = append(winners, i)
			} else {
				require.Equal(t, http.StatusConflict, reply.Status, reply.Body)
			}
		}
		require.Len(t, winners, 1)
		for _, gate := range trio.gates {
			replayed := idempotencyCheck(t, gate, ledgersKey, "big").OriginalResponse.Body
			require.Len(t, replayed, 349<<10)
			require.Empty(t, strings.Trim(replayed, fmt.Sprint(winners[0])))
		}
	})

	t.Run("a new claim and a small replay take one store call each", func(t *testing.T) {
		before := trio.proxy.StoreCalls()
		require.Equal(t, "new", idempotencyCheck(t, trio.gates[0], ledgersKey, "cheap").Status)
		require.Equal(t, before+1, trio.proxy.StoreCalls())
		rig.Post(t, trio.gates[1].URL+"/v1/idempotency/cheap/complete", `{"statusCode":201,"body":"paid"}`, "X-Api-Key", ledgersKey)
		before = trio.proxy.StoreCalls()
		require.Equal(t, "paid", idempotencyCheck(t, trio.gates[2], ledgersKey, "cheap").OriginalResponse.Body)
		require.Equal(t, before+1, trio.proxy.StoreCalls())
	})

	t.Run("a claim and a completion whose replies are lost still succeed", func(t *testing.T) {
		lose := rig.Fault{Effect: rig.DropReply, Ops: rig.Writes(), Times: 1}
		trio.inject(t, lose)
		require.Equal(t, "new", idempotencyCheck(t, trio.gates[0], ledgersKey, "lost").Status)
		trio.inject(t, lose)
		completed := rig.Post(t, trio.gates[1].URL+"/v1/idempotency/lost/complete", `{"statusCode":201,"body":"paid"}`, "X-Api-Key", ledgersKey)
		require.Equal(t, http.StatusOK, completed.Status, completed.Body)
		require.Len(t, idempotencyRace(t, trio, "lost")["duplicate"], 50)
	})

	t.Run("two tenants using the same key never meet", func(t *testing.T) {
		mine := idempotencyCheck(t, trio.gates[0], ledgersKey, "shared")
		stolen := rig.Post(t, trio.gates[1].URL+"/v1/idempotency/shared/fail", `{"claimId":"`+mine.ClaimID+`"}`, "X-Api-Key", ledgersOtherKey)
		assert.Equal(t, http.StatusConflict, stolen.Status)
		assert.Equal(t, "new", idempotencyCheck(t, trio.gates[2], ledgersOtherKey, "shared").Status)
		rig.Post(t, trio.gates[0].URL+"/v1/idempotency/shared/complete", `{"statusCode":200,"body":"theirs"}`, "X-Api-Key", ledgersOtherKey)
		assert.Equal(t, "duplicate", idempotencyCheck(t, trio.gates[1], ledgersOtherKey, "shared").Status)
		assert.Equal(t, "in_progress", idempotencyCheck(t, trio.gates[1], ledgersKey, "shared").Status)
	})
}
