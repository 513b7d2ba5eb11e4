package settings

// RLS is the rules of the RateLimitService, and how it answers.
type RLS struct {
	Rules string `env:"RATELIMIT_RULES"`
}
