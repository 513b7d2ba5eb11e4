package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/gate/gate/internal/configfile"
	"github.com/gate/gate/internal/grpcserver"
	"github.com/gate/gate/internal/settings"
)

type grpcParts struct{ grpc *grpcserver.Server }

func (a *app) openGRPC(ctx context.Context) error {
	s := a.settings.GRPC
	config := grpcserver.Config{
		Log:             a.log,
		MaxMessageBytes: int(s.MaxMessageBytes),
		MaxCalls:        int64(s.MaxCalls),
		MaxAge:          s.MaxAge.Duration(),
		MaxAgeGrace:     s.MaxAgeGrace.Duration(),
	}
	if s.Auth == settings.GRPCAuthAPIKey {
		return errors.New("GRPC_AUTH: api-key is not available yet")
	}
	if s.UseTLS {
		certificates := &grpcserver.Certificates{Cert: s.Cert, Key: s.Key, ClientCA: s.ClientCA, ClientSAN: s.ClientSAN}
		if err := a.watchCertificates(certificates); err != nil {
			return fmt.Errorf("GRPC_SERVER_USE_TLS: %w", err)
		}
		config.TLS = certificates.Config()
	}
	a.grpc = grpcserver.New(config)
	address, err := a.listen(ctx, "GRPC_HOST and GRPC_PORT", s.Address(), a.grpc.Serve)
	a.onStop(a.grpc.Stop)
	if err != nil {
		return err
	}
	a.addresses.GRPC = address.String()
	a.onDrain(a.grpc.Drain)
	return nil
}

func (a *app) watchCertificates(certificates *grpcserver.Certificates) error {
	watcher := configfile.Watch(certificates.Paths()...)
	if _, err := certificates.Load(); err != nil {
		return err
	}
	a.background(func(ctx context.Context) {
		watcher.Run(ctx, func() {
			if _, err := certificates.Load(); err != nil {
				a.log.Error("keeping the last good certificates", "error", err)
			}
		})
	})
	return nil
}
