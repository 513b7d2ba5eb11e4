package settings

// REST is the HTTP port and what is served there.
type REST struct {
	Host      string `env:"SERVER_HOST"` // empty for all addresses
	Port      Port   `env:"SERVER_PORT"       envDefault:"8080"`
	Dashboard bool   `env:"DASHBOARD_ENABLED"`

	RequestsPerMinute    Count `env:"AUTH_RATE_LIMIT_PER_MINUTE"      envDefault:"1000"`
	UnknownKeysPerMinute Count `env:"AUTH_FAILED_ATTEMPTS_PER_MINUTE" envDefault:"20"`
	TrustForwardedFor    bool  `env:"AUTH_TRUST_FORWARDED_FOR"`
}
