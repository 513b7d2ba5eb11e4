package events

import "github.com/gate/gate/core/store"

// FaceOf returns the face whose claims and reservations live in a space.
func FaceOf(space store.Space) Face {
	if space == store.GatewaySpace {
		return Gateway
	}
	return REST
}

// Unavailable is the Outcome of an Action that the store did not answer.
const Unavailable Outcome = "storage_unavailable"
