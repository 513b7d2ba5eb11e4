package app

import (
	"context"
	"time"

	"github.com/gate/gate/core/keys"
)

type keyParts struct{ ring *keys.Ring }

func (a *app) openKeys(context.Context) error {
	a.ring = keys.NewRing(nil, time.Now)
	if s := a.settings.Keys; s.BuiltIn && s.File == "" && !s.SecretsManager {
		a.ring.Replace(keys.BuiltIn())
	}
	return nil
}
