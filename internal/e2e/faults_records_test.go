package e2e

import (
	"cmp"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/rig"
)

// A faultsItem is a DynamoDB item as it is on the wire: by attribute, then by type.
type faultsItem map[string]map[string]json.RawMessage

type faultsTable struct {
	TableName string
	Item      faultsItem `json:",omitempty"`
}

func faultsDynamo(t *testing.T, op string, request faultsTable) rig.Reply {
	reply := rig.Post(t, rig.SharedAWS(t).URL, string(faultsJSON(t, request)),
		"X-Amz-Target", "DynamoDB_20120810."+op, "Content-Type", "application/x-amz-json-1.0")
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	return reply
}

func faultsJSON[T faultsTable | []byte | string](t *testing.T, value T) json.RawMessage {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return text
}

func faultsScan(t *testing.T, table string) []faultsItem {
	var scan struct{ Items []faultsItem }
	faultsDynamo(t, "Scan", faultsTable{TableName: table}).Decode(t, &scan)
	require.NotEmpty(t, scan.Items)
	return scan.Items
}

func TestFaultsAnUnreadableRecordIsNeverAFullAllowance(t *testing.T) {
	t.Parallel()
	type outcomes = map[faultsFlow]string
	const corrupt = "503 storage_corruption"
	for name, test := range map[string]struct {
		data            []byte
		ledgers, limits outcomes
		kept            bool
	}{
		"corrupt": {
			data: []byte("not a record"),
			ledgers: outcomes{
				faultsPayment: corrupt, faultsClaim: corrupt, faultsComplete: faultsUnavailable,
				faultsLLM: "429 quota_exceeded", faultsReserve: "429 quota_exceeded", faultsReconcile: faultsUnavailable,
			},
			limits: outcomes{faultsGateway: faultsLimited, faultsGatewayCold: faultsLimited, faultsRLSCold: "OVER_LIMIT", faultsRESTCold: faultsLimited},
		},
		"newer": {
			data: store.Seal(store.Format+1, []byte("from a later Gate")),
			ledgers: outcomes{
				faultsPayment: faultsUnavailable, faultsClaim: faultsUnavailable, faultsComplete: faultsUnavailable,
				faultsLLM: faultsUnavailable, faultsReserve: faultsUnavailable, faultsReconcile: faultsUnavailable,
			},
			limits: outcomes{faultsGateway: faultsDegraded, faultsGatewayCold: faultsDegraded, faultsRLSCold: "Unavailable", faultsRESTCold: faultsDegraded},
			kept:   true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := faultsStart(t, faultsPatient(1, rig.Env{"SHUTDOWN_TIMEOUT": "1m"}))
			keys := map[faultsFlow]string{faultsReconcile: s.call(t.Context(), faultsReserve, "").body.ReservationID}
			for _, flow := range []faultsFlow{faultsPayment, faultsLLM, faultsClaim, faultsGatewayCold, faultsRLSCold, faultsRESTCold} {
				require.Equal(t, faultsHealthy[flow][0], s.call(t.Context(), flow, "k").outcome, flow)
			}
			rig.Await(t, "the report", func() bool { _, reconciled := s.counter(faultsLLM); return reconciled == 1 })

			spoil := func(want outcomes, tables ...string) {
				spoilt := s.overwrite(test.data, tables...)
				for range 2 { // the second time from memory, or from the repair
					for flow, outcome := range want {
						assert.Equal(t, outcome, s.reach(flow, cmp.Or(keys[flow], "k")), flow)
					}
				}
				s.awaitIdle()
				for table, items := range spoilt {
					if test.kept {
						assert.ElementsMatch(t, items, faultsScan(t, table))
					}
				}
			}
			spoil(test.ledgers, "IDEMPOTENCY_TABLE", "TOKEN_QUOTA_TABLE")
			spoil(test.limits, "RATE_LIMIT_TABLE")
			assert.Equal(t, faultsOK, s.reach(faultsRESTCold, "another"), "other keys are unharmed")
			assert.Equal(t, !test.kept, s.metric("gate_corrupt_records_total") > 0)
		})
	}
}

// overwrite puts data in every record of the tables that these variables name,
// while Gate is stopped, and returns the items by table.
func (s *faultsStack) overwrite(data []byte, variables ...string) map[string][]faultsItem {
	s.gates[0].Stop(s.t)
	items := map[string][]faultsItem{}
	for _, variable := range variables {
		table := s.env[variable]
		items[table] = faultsScan(s.t, table)
		for _, item := range items[table] {
			item["rec"]["B"], item["rev"]["S"] = faultsJSON(s.t, data), faultsJSON(s.t, "spoilt")
			faultsDynamo(s.t, "PutItem", faultsTable{TableName: table, Item: item})
		}
	}
	s.gates[0].Restart(s.t)
	return items
}

// reach is the outcome of a call to a Gate that has just started, to which a
// connection may have yet to be made again.
func (s *faultsStack) reach(flow faultsFlow, key string) (outcome string) {
	rig.Await(s.t, "a connection to Gate", func() bool {
		outcome = s.call(s.t.Context(), flow, key).outcome
		return outcome != faultsEnvoys && outcome != faultsBroken
	})
	return outcome
}
