package testenv

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// findModuleRoot runs the go command, because runtime.Caller returns no usable path in a -trimpath build.
var findModuleRoot = sync.OnceValue(func() string {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic("running go env GOMOD: " + err.Error())
	}
	return filepath.Dir(strings.TrimSpace(string(goMod)))
})
