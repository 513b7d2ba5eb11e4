package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/gate/gate/core/idempotency"
	"github.com/gate/gate/core/keys"
	"github.com/gate/gate/core/quotas"
	"github.com/gate/gate/core/store"
)

// read returns the views of one record, and none if it is not stored.
func (s *Service) read(ctx context.Context, r reading) ([]Record, error) {
	record, owners := Record{Key: r.key, Kind: kindOf(r.key)}, s.owners(r)
	if len(owners) == 1 {
		record.Tenant = owners[0]
	}
	switch record.Kind {
	case Claim:
		return s.readClaim(ctx, record)
	case Quota:
		return s.readQuota(ctx, record, s.scopes(r, owners))
	default:
		return s.readAllowances(ctx, record, r, owners)
	}
}

func (s *Service) readClaim(ctx context.Context, record Record) ([]Record, error) {
	claim, err := s.config.Claims.Show(ctx, record.Key)
	if !errors.Is(err, store.ErrCorrupt) && (err != nil || claim.State == idempotency.Unclaimed) {
		return nil, err
	}
	record.Claim = standingOf(claim)
	return []Record{record}, nil
}

func (s *Service) readQuota(ctx context.Context, record Record, scopes []quotas.Scope) ([]Record, error) {
	if s.config.Quotas == nil {
		return nil, refuse(NotFound, "token quotas are switched off on this replica")
	}
	var views []Record
	for _, scope := range scopes[:min(len(scopes), maxViews)] {
		standing, err := s.config.Quotas.Show(ctx, record.Key, scope)
		if err != nil || !standing.Stored {
			return nil, err
		}
		if !slices.ContainsFunc(views, func(view Record) bool { return view.Quota.Limit == standing.Limit }) {
			record.Quota, record.scope = &standing, scope
			views = append(views, record)
		}
	}
	return views, nil
}

// scopes lists those whose limit could be the counter's. A name that a hash
// hides matters only if the policy sets a limit for it.
func (s *Service) scopes(r reading, owners []keys.Tenant) []quotas.Scope {
	if r.scope != nil {
		return []quotas.Scope{*r.scope}
	}
	if len(owners) == 0 {
		owners = []keys.Tenant{""} // its keys are gone, so the limit for any tenant holds
	}
	var scopes []quotas.Scope
	for _, tenant := range owners {
		for named := range s.config.Policy().Quotas {
			named.Tenant = tenant
			if named.Record() == r.key {
				return []quotas.Scope{named}
			}
		}
		for _, level := range []quotas.Level{quotas.User, quotas.Agent, quotas.Org} {
			if r.key.MayBe(1, level.String()) {
				scopes = append(scopes, quotas.Scope{Tenant: tenant, Level: level})
			}
		}
	}
	return scopes
}
