package main

import (
	"fmt"

	"github.com/gate/gate/core/rules"
	"github.com/gate/gate/internal/settings"
	"github.com/gate/gate/ratelimitsvc/rulefile"
)

type rulesCommand struct {
	Check   rulesCheckCommand   `cmd:"" help:"Report what is wrong in rule files."`
	Explain rulesExplainCommand `cmd:"" help:"Say which rule a descriptor gets."`
}

type rulesCheckCommand struct {
	Path string `arg:"" help:"A rule file, or a folder of them."`
}

func (rulesCheckCommand) Help() string {
	return `Each problem comes with its file, line and cause. The check also fails on what
a running Gate only warns of, such as shadow_mode inside rate_limit. It reads
MERGE_DOMAIN_CONFIG and USE_CALENDAR_MONTH_RATE_LIMIT as "gate serve" does.

	gate rules check ./rules`
}

func (c rulesCheckCommand) Run(sh shell) error {
	loaded, err := loadRules(sh, c.Path)
	if err != nil {
		return err
	}
	for _, problem := range loaded.Problems {
		fmt.Fprintln(sh.stdout, problem)
	}
	if n := len(loaded.Problems); n > 0 {
		return fmt.Errorf("%s has %s", c.Path, counted(n, "problem"))
	}
	fmt.Fprintf(sh.stdout, "OK: %s in %s\n", counted(len(loaded.Set.Rules()), "rule"), counted(len(loaded.Set.Domains()), "domain"))
	return nil
}

type rulesExplainCommand struct {
	Path    string   `arg:"" help:"A rule file, or a folder of them."`
	Domain  string   `arg:"" help:"The domain in Envoy's ratelimit filter."`
	Entries []string `arg:"" name:"key=value" sep:"none" help:"One descriptor's entries, in the order that Envoy sends them."`
}

func (rulesExplainCommand) Help() string {
	return `It follows the entries through the rules, and prints the limit that they reach
or where the match stopped. It needs no running Gate.

	gate rules explain ratelimitsvc/example.yaml example tier=free client=acme`
}

func (c rulesExplainCommand) Run(sh shell) error {
	loaded, err := loadRules(sh, c.Path)
	if err != nil {
		return err
	}
	if err := loaded.Problems.Err(); err != nil {
		return err
	}
	for _, warning := range loaded.Problems {
		fmt.Fprintln(sh.stderr, warning)
	}
	rulefile.Explain(sh.stdout, loaded.Set, c.Domain, rules.ParseEntries(c.Entries))
	return nil
}

func loadRules(sh shell, path string) (rulefile.Result, error) {
	s, err := settings.Parse[settings.RLS](sh.env)
	if err != nil {
		return rulefile.Result{}, err
	}
	loader := rulefile.Loader{Options: rulefile.Options{Merge: s.Merge, CalendarMonths: s.CalendarMonths}}
	return loader.Load(path), nil
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
