package settings

import "errors"

// Keys is where API keys come from.
type Keys struct {
	BuiltIn bool   `env:"ALLOW_BUILT_IN_KEYS"`
	File    string `env:"API_KEYS_FILE"`

	SecretsManager  bool     `env:"SECRETS_MANAGER_ENABLED"`
	Prefix          string   `env:"SECRETS_PREFIX"       envDefault:"rate-limiter"`
	Environment     string   `env:"SECRETS_ENVIRONMENT"  envDefault:"dev"`
	SecretNames     []string `env:"API_KEYS_SECRET_NAME" envDefault:"api-keys"`
	RefreshInterval Timeout  `env:"SECRETS_CACHE_TTL"    envDefault:"5m"`
}

func (k Keys) validate(all Settings) error {
	if !k.BuiltIn && k.File == "" && !k.SecretsManager && all.RLS.Rules == "" {
		return errors.New("nothing to serve: set a key source (API_KEYS_FILE, SECRETS_MANAGER_ENABLED=true or " +
			"ALLOW_BUILT_IN_KEYS=true) or RATELIMIT_RULES, or try `gate dev`")
	}
	return nil
}
