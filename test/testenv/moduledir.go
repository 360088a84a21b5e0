package testenv

import (
	"os/exec"

	"github.com/tidwall/gjson"
)

// FindModuleDir returns the directory of a module that go.mod requires, and downloads the module if necessary.
func FindModuleDir(t T, module string) string {
	t.Helper()
	cmd := exec.Command("go", "mod", "download", "-json", module)
	cmd.Dir = ResolveProjectPath()
	out, err := cmd.Output()
	requireNoError(t, err, "finding "+module+": "+string(out))
	return gjson.GetBytes(out, "Dir").Str
}
