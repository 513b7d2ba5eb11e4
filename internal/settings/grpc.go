package settings

// GRPC is the port that proxies call.
type GRPC struct {
	Host string `env:"GRPC_HOST"` // empty for 127.0.0.1
	Port Port   `env:"GRPC_PORT" envDefault:"8081"`
}

func (GRPC) validate(Settings) error { return nil }
