package httpapi

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/prometheus/common/expfmt"
)

// metrics does without promhttp, whose Content-Type is not the one promised and
// whose errors are not JSON.
func (s *Server) metrics(c *call) error {
	if s.config.Metrics == nil {
		return refuse(http.StatusNotFound, notFound, "Metrics are switched off; set PROMETHEUS_ENABLED=true")
	}
	families, err := s.config.Metrics.Gather()
	if err != nil {
		return fmt.Errorf("gathering metrics: %w", err)
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return fmt.Errorf("encoding metrics: %w", err)
		}
	}
	return c.send(http.StatusOK, plainText, text.Bytes())
}
