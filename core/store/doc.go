// Package store is the contract between Gate's decisions and whatever keeps
// their records: read some, and swap some if their revisions still stand. It
// also holds what several users of a store need, and nothing of one subject's.
//
// The contract is in store.go. What a record is called:
//
//	key.go      building a name from its parts
//	legible.go  reading the parts back, for operators
//	space.go    the part that keeps the gateway's records from REST's
//
// What it holds:
//
//	envelope.go  the checksum and format around every payload
//	payload.go   integers, strings and times as bytes
//
// Living with a store that is slow or failing:
//
//	guard.go       timeout, bulkhead, resends and circuit breaker
//	backlog.go     work that the Guard retries until the store returns
//	patience.go    how long a caller waits
//	background.go  calls that go on after their caller has left
//	random.go      jitter and IDs that a simulation can replay
package store
