// Package enum reads the words that people write for a fixed set of choices.
package enum

import (
	"fmt"
	"strings"
)

// Parse sets *choice to the position of text among names, ignoring letter case
// and surrounding space. An empty name holds a place and matches nothing. The
// error lists what is allowed.
func Parse[T ~uint8](choice *T, text []byte, names []string) error {
	var allowed []string
	for i, name := range names {
		if name == "" {
			continue
		}
		if strings.EqualFold(strings.TrimSpace(string(text)), name) {
			*choice = T(i)
			return nil
		}
		allowed = append(allowed, name)
	}
	return fmt.Errorf("%q is not one of %s", text, strings.Join(allowed, ", "))
}
