package dryrun

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/policyagent/policy-agent/pkg/cli"
)

// BenchmarkDryrun runs the command with one policy that selects every object. One object in ten differs.
func BenchmarkDryrun(b *testing.B) {
	for _, count := range []int{1, 10_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var inputs strings.Builder
			for i := range count {
				fmt.Fprintf(&inputs, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings-%d\n  namespace: default\n"+
					"  labels:\n    app: shop\ndata:\n  level: l%d\n  owner: team-%d\n", i, min(i%10, 1), i)
			}
			writeInput := func(text string) string {
				path := filepath.Join(b.TempDir(), "file.yaml")
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					b.Fatal(err)
				}
				return path
			}
			args := []string{"dryrun", writeInput(inputs.String()), "-p", writeInput(buildPolicy("p", "inform", buildTemplate(
				"musthave, recordDiff: InStatus, objectSelector: {matchLabels: {app: shop}}",
				buildObject("ConfigMap", "namespace: default", "data: {level: l1}"))))}
			for b.Loop() {
				if code := cli.Run(args, io.Discard, io.Discard); code != 2 {
					b.Fatalf("exit status %d", code)
				}
			}
		})
	}
}
