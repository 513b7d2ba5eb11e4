package settings

import (
	"errors"

	"github.com/gate/gate/core/enum"
)

// A Backend is a kind of store.
type Backend uint8

// The backends.
const (
	DynamoDB Backend = iota
	Embedded
	InMemory
)

var backendNames = []string{"dynamodb", "embedded", "in-memory"}

func (b Backend) String() string { return backendNames[b] }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Backend) UnmarshalText(text []byte) error { return enum.Parse(b, text, backendNames) }

// Storage is where records are kept, and how much trouble Gate takes over a call.
type Storage struct {
	Backend Backend `env:"STORAGE_BACKEND" envDefault:"dynamodb"`
	DataDir string  `env:"DATA_DIR"`

	RateLimitTable   string `env:"RATE_LIMIT_TABLE"  envDefault:"rate-limits"`
	IdempotencyTable string `env:"IDEMPOTENCY_TABLE" envDefault:"idempotency"`
	QuotaTable       string `env:"TOKEN_QUOTA_TABLE" envDefault:"gate-token-quotas"`

	RateLimitTimeout   Timeout `env:"TIMEOUT_RATE_LIMIT_CHECK"  envDefault:"2s"`
	IdempotencyTimeout Timeout `env:"TIMEOUT_IDEMPOTENCY_CHECK" envDefault:"2s"`
	QuotaTimeout       Timeout `env:"TIMEOUT_QUOTA_CHECK"       envDefault:"5s"`

	MaxConcurrent   Size    `env:"BULKHEAD_MAX_CONCURRENT"       envDefault:"256"`
	BreakerFailures Size    `env:"CIRCUIT_BREAKER_MAX_FAILURES"  envDefault:"20"`
	BreakerOpenFor  Timeout `env:"CIRCUIT_BREAKER_RESET_TIMEOUT" envDefault:"30s"`
}

func (s Storage) validate() error {
	if s.Backend == Embedded && s.DataDir == "" {
		return errors.New("DATA_DIR: STORAGE_BACKEND=embedded needs a folder for its file")
	}
	return nil
}
