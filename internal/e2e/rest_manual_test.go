package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

// Times may differ from the manual's. So may an ID, and later commands then use the real one.
func TestRESTManualExamplesPrintWhatTheyShow(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		rig.Missing(t, "curl", "put it on PATH")
	}
	manual, err := os.ReadFile(rig.Path(t, "docs/rest.md"))
	require.NoError(t, err)
	examples := regexp.MustCompile(`(?m)^\$ (.+)\n(.+)$`).FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, examples)
	require.Len(t, examples, strings.Count(string(manual), "curl "))

	ids := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	varying := regexp.MustCompile(ids.String() + `|\d{4}-\d\d-\d\dT[\d:.]+Z`)
	swaps := []string{"localhost:8080", rig.StartDev(t, rig.PatientStore()).RESTAddr}
	for _, example := range examples {
		command, shown := strings.NewReplacer(swaps...).Replace(example[1]), example[2]
		shell := rig.Start(t, rig.Command{Args: []string{"sh", "-c", command}})
		require.Zero(t, shell.Wait(t), command)
		require.Equal(t, varying.ReplaceAllString(shown, "*"), varying.ReplaceAllString(shell.Stdout(), "*"), command)
		if id := ids.FindString(shown); id != "" {
			swaps = append(swaps, id, ids.FindString(shell.Stdout()))
		}
	}
}
