package app

import (
	"context"

	"github.com/gate/gate/core/limits"
)

type policyParts struct {
	profiles func() limits.Profiles
}

func (a *app) openPolicy(context.Context) error {
	shipped := limits.ShippedProfiles()
	a.profiles = func() limits.Profiles { return shipped }
	return nil
}
