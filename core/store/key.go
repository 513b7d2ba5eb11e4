package store

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
)

// A Kind is the first part of a Key. It keeps one subject's records apart from
// another's, and is a constant word without a slash.
type Kind string

// A Key names a record in printable ASCII. Build it with NewKey, so that no two
// inputs spell the same one.
type Key string

const (
	// maxPlainKey leaves most of a 1 KB write unit to the record.
	maxPlainKey = 128
	// hashedPrefix is how much of a long key stays readable.
	hashedPrefix = 60
)

// escaped marks the bytes that url.PathEscape changes. Most parts have none, and
// a table finds that out several times as fast.
var escaped = func() (marks [256]bool) {
	for b := range marks {
		marks[b] = len(url.PathEscape(string([]byte{byte(b)}))) > 1
	}
	return marks
}()

// NewKey joins a kind and its parts, such as a tenant and a caller's key, with
// slashes. Parts may hold any bytes. A long key keeps its start and ends in "#"
// and a hash of the whole.
func NewKey(kind Kind, parts ...string) Key {
	var buf [maxPlainKey]byte
	key := append(buf[:0], kind...)
	for _, part := range parts {
		if slices.ContainsFunc([]byte(part), func(b byte) bool { return escaped[b] }) {
			part = url.PathEscape(part)
		}
		key = append(append(key, '/'), part...)
	}
	if len(key) > maxPlainKey {
		sum := sha256.Sum256(key)
		key = hex.AppendEncode(append(key[:hashedPrefix], '#'), sum[:])
	}
	return Key(key)
}

// Kind returns the kind that the key was built with.
func (k Key) Kind() Kind {
	kind, _, _ := strings.Cut(string(k), "/")
	return Kind(kind)
}
