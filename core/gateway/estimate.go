package gateway

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/gate/gate/core/policy"
	"github.com/gate/gate/core/quotas"
)

// bytesPerToken is the providers' own rule of thumb for English.
const bytesPerToken = 4

// estimate takes the input from the request's size and the output from its cap.
// A body that is absent, cut short or not JSON gives no cap.
func estimate(r *Request, fallback int64) quotas.Usage {
	var asked struct {
		MaxTokens           largest `json:"max_tokens"`
		MaxCompletionTokens largest `json:"max_completion_tokens"`
		MaxOutputTokens     largest `json:"max_output_tokens"`
		N                   largest `json:"n"`
		BestOf              largest `json:"best_of"`
	}
	_ = json.Unmarshal([]byte(strings.TrimPrefix(r.Body, "\uFEFF")), &asked)
	each := cmp.Or(max(asked.MaxTokens, asked.MaxCompletionTokens, asked.MaxOutputTokens), largest(fallback))
	return quotas.Usage{
		Input:  tokens(float64(r.size()) / bytesPerToken),
		Output: tokens(float64(each * max(asked.N, asked.BestOf, 1))),
	}
}

func tokens(count float64) int64 { return int64(math.Ceil(min(count, policy.MaxTokens))) }

// largest keeps the highest number that a field is given, so that repeating it
// or quoting it cannot show Gate a lower one than the provider reads.
type largest float64

func (l *largest) UnmarshalJSON(text []byte) error {
	// What is out of range parses as infinite, and what is no number as 0.
	if n, _ := strconv.ParseFloat(strings.Trim(string(text), `" `), 64); largest(n) > *l {
		*l = largest(n)
	}
	return nil
}
