package settings

// Events is where events are sent.
type Events struct {
	Kinesis bool   `env:"KINESIS_ENABLED"`
	Stream  string `env:"KINESIS_STREAM"  envDefault:"rate-limit-events"`
}
