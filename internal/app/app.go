// Package app builds a running Gate from its settings, and takes it down again.
// Each file wires one subject; none decides anything.
package app

import (
	"context"
	"io"

	"github.com/gate/gate/internal/settings"
)

// Options is what the command adds to the settings.
type Options struct {
	Log io.Writer
	// Dev serves the example rules where the settings name none.
	Dev bool
	// Started is called with the bound addresses once both ports answer.
	Started func(Addresses)
}

// Addresses is where Gate listens, as host:port.
type Addresses struct{ REST, GRPC string }

type app struct {
	lifecycle
	settings  settings.Settings
	options   Options
	addresses Addresses

	telemetryParts
	awsParts
	storeParts
	eventParts
	policyParts
	keyParts
	limitParts
	ledgerParts
	grpcParts
	gatewayParts
	rlsParts
}

// Run serves until ctx ends, then drains and stops.
func Run(ctx context.Context, s settings.Settings, options Options) error {
	a := &app{settings: s, options: options}
	// Each step may use those before it, and is stopped before them.
	for _, open := range []func(context.Context) error{
		a.openTelemetry,
		a.openStores,
		a.openEvents,
		a.openPolicy,
		a.openKeys,
		a.openLimiter,
		a.openLedgers,
		a.openGRPC,
		a.openGateway,
		a.openRLS,
		a.openREST,
		a.openMetrics,
	} {
		if err := open(ctx); err != nil {
			a.stop()
			return err
		}
	}
	return a.run(ctx)
}
