package app

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
)

type telemetryParts struct {
	log     *slog.Logger
	metrics *prometheus.Registry
}

func (a *app) openTelemetry(context.Context) error {
	a.log = slog.New(slog.NewJSONHandler(a.options.Log, nil))
	a.metrics = prometheus.NewRegistry()
	return nil
}
