package rules

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// free is a rule for the entry that word spells.
func free(word string, children ...*Node) *Node {
	return &Node{Entry: ParseEntries([]string{word})[0], Unlimited: true, Children: children}
}

func pathOf(set *Set, descriptor string) string {
	if e, _ := set.Explain("d", ParseEntries(strings.Fields(descriptor))); e.Rule != nil {
		return e.Rule.Path
	}
	return ""
}

func TestADescriptorFindsItsRule(t *testing.T) {
	set := NewSet(Domain{Name: "d", Nodes: []*Node{
		{Entry: Entry{"plan", "gold"}, Children: []*Node{free("account")}},
		free("plan", free("region")),
		free("url=/img/*"), free("url=/img/*.png"), free("url=*.pdf"), free("url=/img/logo.png"), free("url=a*b*a"), free("url"),
		free("a=b_c"), free("user=*"),
		free("route/*/x=route/*/x"), free("x-*"),
	}})
	for descriptor, want := range map[string]string{
		"plan=free":            "d.plan",
		"plan=":                "d.plan",
		"plan=gold account=a":  "d.plan_gold.account",
		"plan=Gold region=eu":  "d.plan.region",
		"plan=gold":            "", // its node has no limit, and the bare key is no fallback
		"plan=gold region=eu":  "", // a choice is never undone
		"plan=free account=a":  "",
		"account=a plan=gold":  "",
		"plan=free region=a b": "",
		"":                     "",

		"url=/img/logo.png": "d.url_/img/logo.png",
		"url=/img/a/b.png":  "d.url_/img/*", // order beats specificity
		"url=/img/a.pdf":    "d.url_/img/*",
		"url=/img/*.png":    "d.url_/img/*.png", // a star is first taken as it is
		"url=.pdf":          "d.url_*.pdf",
		"url=a.pdfx":        "d.url",
		"url=aba":           "d.url_a*b*a",
		"url=ab":            "d.url",

		"a_b=c":     "",
		"user=":     "d.user_*",
		"user_id=7": "",

		"route/*/x=route/*/x": "d.route/*/x_route/*/x",
		"x-team=a":            "d.x-*",
	} {
		assert.Equal(t, want, pathOf(set, descriptor), descriptor)
	}
}

// naiveFind is the order of matching, with no index.
func naiveFind(nodes []*Node, e Entry) *Node {
	glob := func(pattern, text string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
	}
	for _, fits := range []func(*Node) bool{
		func(n *Node) bool { return n.Entry == e && e.Value != "" },
		func(n *Node) bool {
			return n.HasWildcard() && glob(n.Key, e.Key) && (glob(n.Value, e.Value) || n.Value == "" && strings.HasSuffix(n.Key, "*"))
		},
		func(n *Node) bool { return n.Key == e.Key && n.Value == "" },
	} {
		if i := slices.IndexFunc(nodes, fits); i >= 0 {
			return nodes[i]
		}
	}
	return nil
}

func TestTheIndexFindsWhatTryingEachRuleWould(t *testing.T) {
	entry := func(keys []string, letters string) *rapid.Generator[Entry] {
		return rapid.Custom(func(t *rapid.T) Entry {
			return Entry{rapid.SampledFrom(keys).Draw(t, "key"), rapid.StringOfN(rapid.RuneFrom([]rune(letters)), 0, 7, -1).Draw(t, "value")}
		})
	}
	written := rapid.SliceOfNDistinct(entry([]string{"k", "k", "k", "kk", "k*", "*k", "*j*"}, "*abc"), 1, 30, rapid.ID)
	sent := rapid.SliceOfN(entry([]string{"k", "k", "kk", "kjk", "*k"}, "abcabcabc*"), 20, 20)
	rapid.Check(t, func(t *rapid.T) {
		var nodes []*Node
		for _, e := range written.Draw(t, "rules") {
			nodes = append(nodes, &Node{Entry: e, Unlimited: true})
		}
		d := NewSet(Domain{Name: "d", Nodes: nodes}).domains["d"]
		for _, e := range sent.Draw(t, "entries") {
			var got *Node
			if rule := d.match([]Entry{e}); rule != nil {
				got = rule.Node
			}
			require.Equal(t, naiveFind(nodes, e), got, e)
		}
	})
}

func TestNoValueIsCountedAsAnothersMask(t *testing.T) {
	value := rapid.StringMatching(`(Bearer |bearer )?[ab?]{0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b, secret := value.Draw(t, "a"), value.Draw(t, "b"), rapid.Bool().Draw(t, "secret")
		masked := mask(a, secret)
		assert.Equal(t, a == b, masked == mask(b, secret))
		assert.Equal(t, masked == a, mask(masked, secret) == masked)
	})
}
