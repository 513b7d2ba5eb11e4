package dynamo

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/gate/gate/core/store"
)

// ErrUnusableTable marks a table that DynamoDB says is missing or has other
// keys than Gate's. Unlike an outage, it does not pass by itself.
var ErrUnusableTable = errors.New("unusable table")

// busyCodes are the errors and cancellation reasons that say "not now".
var busyCodes = map[string]bool{
	"ProvisionedThroughputExceededException": true,
	"RequestLimitExceeded":                   true,
	"ThrottlingException":                    true,
	"TransactionConflictException":           true,
	"ReplicatedWriteConflictException":       true,

	"ProvisionedThroughputExceeded": true,
	"ThrottlingError":               true,
	"TransactionConflict":           true,
}

// explain translates the errors that mean the same for every call.
func (s *Store) explain(err error) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok && busyCodes[api.ErrorCode()] {
		return fmt.Errorf("%w: table %s: %w", store.ErrBusy, s.table, err)
	}
	if is[*types.ResourceNotFoundException](err) {
		return fmt.Errorf("%w: %s does not exist in %s; run `gate tables create`", ErrUnusableTable, s.table, s.client.Options().Region)
	}
	return fmt.Errorf("table %s: %w", s.table, err)
}

// swapError gives a failed write its meaning under store.Store's contract.
func (s *Store) swapError(err error, writes []store.Write, connected bool) error {
	if failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		return &store.LostError{Current: map[store.Key]store.Record{writes[0].Key: recordOf(failed.Item)}}
	}
	if canceled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		return s.cancellation(canceled, writes)
	}
	// A transaction in progress is an earlier send of this one.
	if is[*types.TransactionInProgressException](err) || connected && !refused(err) {
		return fmt.Errorf("%w: table %s: %w", store.ErrUnknown, s.table, err)
	}
	return s.explain(err)
}

// refused reports whether DynamoDB turned the call down. After any other reply,
// a 500 included, or none, the write may have been applied.
func refused(err error) bool {
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && reply.HTTPStatusCode() >= http.StatusBadRequest && reply.HTTPStatusCode() < http.StatusInternalServerError
}

// cancellation reads a transaction's reasons, which follow the order of its writes.
func (s *Store) cancellation(canceled *types.TransactionCanceledException, writes []store.Write) error {
	current := map[store.Key]store.Record{}
	busy := false
	for i, reason := range canceled.CancellationReasons {
		code := aws.ToString(reason.Code)
		if code == "ConditionalCheckFailed" && i < len(writes) {
			current[writes[i].Key] = recordOf(reason.Item)
		}
		busy = busy || busyCodes[code]
	}
	switch {
	case len(current) > 0:
		return &store.LostError{Current: current}
	case busy:
		return fmt.Errorf("%w: table %s: %w", store.ErrBusy, s.table, canceled)
	default:
		return s.explain(canceled)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
