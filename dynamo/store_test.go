package dynamo_test

import (
	"testing"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/dynamo"
	"github.com/gate/gate/internal/rig"
	"github.com/gate/gate/internal/storetest"
)

func TestContract(t *testing.T) {
	server := rig.SharedAWS(t)
	storetest.Run(t, func(t *testing.T) store.Store { return dynamo.New(server.Config(), server.Table(t), 32) })
}
