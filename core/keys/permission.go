package keys

// A Permission is one right, or several joined with |.
type Permission uint16

// The permissions.
const (
	RateLimitCheck Permission = 1 << iota
	RateLimitStatus
	IdempotencyCheck
	IdempotencyComplete
	QuotaCheck
	QuotaReconcile
	AdminMetrics
	Gateway // pass ext_authz; it grants nothing over REST
	Mesh    // act as a proxy
	Admin   // inspect and repair
)
