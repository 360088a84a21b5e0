// Package version holds the release version of the binary.
package version

import "runtime/debug"

// Version is set with -ldflags "-X". It defaults to the module version in the build information.
var Version string

func init() {
	if Version != "" {
		return
	}

	Version = "devel"

	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		Version = info.Main.Version
	}
}
