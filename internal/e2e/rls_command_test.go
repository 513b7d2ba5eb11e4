package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

// Each YAML block of the page is a file named for its domain.
func TestRLSManualsCommandsPrintWhatItShows(t *testing.T) {
	page, err := os.ReadFile(rig.Path(t, "docs/rls.md"))
	require.NoError(t, err)
	folder := t.TempDir()
	for _, block := range regexp.MustCompile("(?s)```yaml\n(domain: (\\w+).*?)```").FindAllSubmatch(page, -1) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, string(block[2])+".yaml"), block[1], 0o600))
	}
	sessions := regexp.MustCompile("(?m)^\\$ gate (.*)\n([^$`]*)").FindAllStringSubmatch(string(page), -1)
	require.Len(t, sessions, 4)
	for _, session := range sessions {
		command := rig.Start(t, rig.Command{Args: append([]string{rig.GateBinary(t)}, strings.Fields(session[1])...), Dir: folder})
		assert.Equal(t, strings.Contains(session[1], "typos"), command.Wait(t) == 1, session[1])
		assert.Equal(t, session[2], command.Stdout())
	}
}

func TestRLSCheckFailsOnAWarningAndKnowsTheSettings(t *testing.T) {
	assert.Equal(t, 1, rig.RunGate(t, nil, "rules", "check", rig.WriteFile(t, "r.yaml", rlsFile("d", 1)+"name: misplaced")).Code)

	folder := t.TempDir()
	rlsMount(t, folder, map[string]string{"1.yaml": rlsFile("d", 1), "2.yaml": "domain: d"})
	assert.Contains(t, rig.RunGate(t, nil, "rules", "check", folder).Stdout, `2.yaml:1: duplicate domain "d"`)
	assert.Equal(t, rig.Result{Stdout: "OK: 1 rule in 1 domain\n"}, rig.RunGate(t, rig.Env{"MERGE_DOMAIN_CONFIG": "true"}, "rules", "check", folder))
}
