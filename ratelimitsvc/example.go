package ratelimitsvc

import _ "embed" // for the example

// ExampleRules is the rule file that `gate dev` serves.
//
//go:embed example.yaml
var ExampleRules []byte
