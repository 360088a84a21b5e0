//go:build tools

package olm

// Keeps the module whose CRDs are installed in go.mod, without compiling it.
import _ "github.com/operator-framework/api/crds"
