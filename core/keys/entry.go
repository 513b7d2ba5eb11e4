package keys

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// maxName bounds the names that go into headers, events and record keys.
	maxName = 256
	maxKey  = 4096
)

// An Entry is one element of a key list, as it is written.
type Entry struct {
	APIKey       string   `json:"apiKey,omitempty"`
	APIKeySha256 string   `json:"apiKeySha256,omitempty"`
	APIKeyID     string   `json:"apiKeyId"`
	ClientName   string   `json:"clientName"`
	Tier         string   `json:"tier"`
	Permissions  []string `json:"permissions"`
	Active       bool     `json:"active"`
	Scopes       []string `json:"scopes,omitempty"`
	Org          string   `json:"org,omitempty"`
	Profile      string   `json:"profile,omitempty"`
	ExpiresAt    *string  `json:"expiresAt,omitempty"`
}

// A field is where one member of an entry is decoded to.
type field struct {
	name     string
	into     any // a pointer for encoding/json
	want     string
	required bool
	seen     bool // it was there, though perhaps as null
	given    bool
}

func (e *Entry) fields() []field {
	const text, texts = "a string", "a list of strings"
	return []field{
		{name: "apiKey", into: &e.APIKey, want: text},
		{name: "apiKeySha256", into: &e.APIKeySha256, want: text},
		{name: "apiKeyId", into: &e.APIKeyID, want: text, required: true},
		{name: "clientName", into: &e.ClientName, want: text, required: true},
		{name: "tier", into: &e.Tier, want: text, required: true},
		{name: "permissions", into: &e.Permissions, want: texts, required: true},
		{name: "active", into: &e.Active, want: "true or false, without quotes", required: true},
		{name: "scopes", into: &e.Scopes, want: texts},
		{name: "org", into: &e.Org, want: text},
		{name: "profile", into: &e.Profile, want: text},
		{name: "expiresAt", into: &e.ExpiresAt, want: text},
		{name: "comment", into: new(json.RawMessage)},
	}
}

func parseEntry(label string, element json.RawMessage) entry {
	var written Entry
	others, faults := written.decode(element)
	parsed := entry{label: label, named: written.APIKeyID != ""}
	if parsed.named {
		parsed.label += " (apiKeyId " + written.show(written.APIKeyID) + ")"
	}
	digest, err := written.digest()
	if err == nil || written.APIKey != "" || written.APIKeySha256 != "" {
		parsed.digest = &digest
	}
	switch {
	case len(faults) == 0 && !written.Active:
		// Its key and names may have been blanked out.
		_, _, parsed.faults = written.rights()
	case err != nil:
		// Its other faults could quote a key that is in the wrong place.
		parsed.faults = []error{err}
	case len(faults) > 0:
		parsed.faults = faults
	default:
		client, faults := written.client()
		for _, other := range others {
			if other.endsKey() {
				faults = append(faults, fmt.Errorf(`field %s would not end the key; write "active": false or expiresAt`, written.show(other.name)))
			} else {
				parsed.ignored = append(parsed.ignored, written.show(other.name))
			}
		}
		parsed.faults = faults
		if len(faults) == 0 {
			parsed.client = client
		}
	}
	return parsed
}

var fieldSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// A member is a name and value of an entry that is none of its fields.
type member struct {
	name  string
	value json.RawMessage
}

var endingNames = regexp.MustCompile(`(?i)^(is)?(expir|revoked|disabled)`)

// endsKey reports whether the member's writer meant to end the key with it, as
// with "revoked": true. To ignore that would leave the key alive.
func (m member) endsKey() bool {
	return endingNames.MatchString(fieldSeparators.Replace(m.name)) &&
		!slices.Contains([]string{"null", "false", `""`, "0"}, string(m.value))
}

// decode takes a member at a time, since encoding/json would let a repeated
// field win in silence.
func (e *Entry) decode(element json.RawMessage) (others []member, faults []error) {
	members := json.NewDecoder(bytes.NewReader(element))
	if open, err := members.Token(); err != nil || open != json.Delim('{') {
		return nil, []error{errNoKey}
	}
	fields := e.fields()
	for members.More() {
		token, _ := members.Token() // the whole list was found to be valid JSON
		name, _ := token.(string)
		var value json.RawMessage
		_ = members.Decode(&value)
		plain := fieldSeparators.Replace(name)
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, plain) })
		if i < 0 {
			others = append(others, member{name, value})
		} else if err := fields[i].decode(value); err != nil {
			faults = append(faults, err)
		}
	}
	for _, f := range fields {
		if f.required && !f.given {
			faults = append(faults, fmt.Errorf("%s is missing", f.name))
		}
	}
	return others, faults
}

func (f *field) decode(value json.RawMessage) error {
	if f.seen {
		return fmt.Errorf("%s is given twice", f.name)
	}
	f.seen, f.given = true, string(value) != "null"
	if json.Unmarshal(value, f.into) != nil {
		return fmt.Errorf("%s must be %s", f.name, f.want)
	}
	return nil
}

var errNoKey = errors.New("an entry must be an object with an apiKey or an apiKeySha256, as a string")

func (e *Entry) digest() (Digest, error) {
	var digest Digest
	switch {
	case e.APIKey == "" && e.APIKeySha256 == "":
		return digest, errNoKey
	case e.APIKey != "" && e.APIKeySha256 != "":
		return DigestOf(e.APIKey), errors.New("give apiKey or apiKeySha256, not both")
	case e.APIKey != "":
		if err := fitsHeader(e.APIKey, maxKey); err != nil {
			return DigestOf(e.APIKey), fmt.Errorf("apiKey %w", err)
		}
		return DigestOf(e.APIKey), nil
	}
	sum, err := hex.DecodeString(strings.TrimSpace(e.APIKeySha256))
	if err != nil || len(sum) != len(digest) {
		return DigestOf(e.APIKeySha256), errors.New("apiKeySha256 must be 64 hex digits")
	}
	if digest = Digest(sum); digest == DigestOf("") {
		return digest, errors.New("apiKeySha256 is the digest of an empty key")
	}
	return digest, nil
}

// Check returns what a list would hold against a new entry, but for its key, and
// refuses one that has expired already.
func (e *Entry) Check(now time.Time) error {
	client, faults := e.client()
	if len(faults) == 0 && !client.ExpiresAt.IsZero() && !now.Before(client.ExpiresAt) {
		return fmt.Errorf("expiresAt %s has passed, so the key would never work; give a later time", e.show(*e.ExpiresAt))
	}
	return errors.Join(faults...)
}

func (e *Entry) client() (*Client, []error) {
	client := &Client{
		Tenant: Tenant(e.APIKeyID), Name: cmp.Or(strings.TrimSpace(e.ClientName), e.APIKeyID),
		Scopes: e.Scopes, Profile: e.Profile, Org: cmp.Or(e.Org, e.APIKeyID),
	}
	var faults []error
	client.Tier, client.Permissions, faults = e.rights()
	name := func(field, value string) {
		if err := fitsHeader(value, maxName); err != nil {
			faults = append(faults, fmt.Errorf("%s %s %w", field, e.show(value), err))
		}
	}
	name("apiKeyId", e.APIKeyID)
	if client.Name != e.APIKeyID {
		name("clientName", client.Name)
	}
	if e.Org != "" {
		name("org", e.Org)
	}
	if e.Profile != "" {
		name("profile", e.Profile)
	}
	for _, scope := range e.Scopes {
		name("scope", scope)
	}
	if e.ExpiresAt != nil {
		at, ok := parseExpiry(*e.ExpiresAt)
		if !ok {
			faults = append(faults, fmt.Errorf("expiresAt %s is not a time since 1970 with its zone, such as 2030-01-31T00:00:00Z", e.show(*e.ExpiresAt)))
		}
		client.ExpiresAt = at
	}
	return client, faults
}

func (e *Entry) rights() (tier Tier, permissions Permission, faults []error) {
	if tier.UnmarshalText([]byte(e.Tier)) != nil {
		faults = append(faults, fmt.Errorf("tier %s is not one of %s", e.show(e.Tier), strings.Join(tierNames, ", ")))
	}
	for _, word := range e.Permissions {
		permission, ok := parsePermission(word)
		if !ok {
			faults = append(faults, fmt.Errorf("permission %s is not one of %s", e.show(word), strings.Join((^permission).Names(), ", ")))
		}
		permissions |= permission
	}
	return tier, permissions, faults
}

// parseExpiry reads RFC 3339, and the forms that `date --rfc-3339` and %z give.
func parseExpiry(text string) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, at.Unix() >= 0 // the year 1 would read as never
		}
	}
	return time.Time{}, false
}

// fitsHeader refuses text that an HTTP header would not carry unchanged.
func fitsHeader(text string, most int) error {
	switch {
	case text == "":
		return errors.New("is empty")
	case len(text) > most:
		return fmt.Errorf("is longer than %d bytes", most)
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("holds a line break or another control character")
	case text != strings.TrimSpace(text):
		return errors.New("starts or ends with a space")
	}
	return nil
}

// show quotes a value for an error, unless it is the entry's key in the wrong place.
func (e *Entry) show(value string) string {
	const shortest, longest = 8, 64 // a shorter key is inside too many words
	key := cmp.Or(e.APIKey, e.APIKeySha256)
	isKey := value == key || len(key) >= shortest && strings.Contains(value, key)
	if digest := DigestOf(value); value != "" && (isKey || strings.EqualFold(hex.EncodeToString(digest[:]), e.APIKeySha256)) {
		return "<the key>"
	}
	return fmt.Sprintf("%.*q", longest, value)
}
