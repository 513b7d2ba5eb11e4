package settings

// Telemetry is logs and metrics.
type Telemetry struct {
	Prometheus  bool   `env:"PROMETHEUS_ENABLED" envDefault:"true"`
	MetricsAddr string `env:"METRICS_ADDR"`
}
