package prevent

import (
	"strconv"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// walkDirectives returns a check for each removed field that the server cannot restore, and records the other directives as skipped.
func (w *walker) walkDirectives() (checks []check) {
	for _, directive := range w.constraint.Definition.Directives() {
		switch {
		case directive.Kind == compare.Ignore:
		case w.constraint.ReadSecrets:
			w.skipNode(node{path: "a path in remove-fields or replace-fields"}, reasonSecret)
		case directive.Kind == compare.Replace:
			w.skipNode(node{path: directive.Path.String()}, "replace-fields is checked as musthave")
		case !w.isNeverDefaulted(directive.Path):
			w.skipNode(node{path: directive.Path.String()}, "the server may restore a removed field")
		default:
			var access strings.Builder
			for _, step := range directive.Path {
				access.WriteString("[?" + strconv.Quote(step.Field) + "]")
			}
			checks = append(checks, check{directive.Path.String(), "!dyn(object)" + access.String() + ".hasValue()"})
		}
	}
	return checks
}

// isNeverDefaulted reports whether path is a label, an annotation or a ConfigMap key that the API server does not set.
func (w *walker) isNeverDefaulted(path fieldpath.Path) bool {
	kind := w.constraint.Resource.GroupKind().String()
	if len(path) == 2 {
		return kind == "ConfigMap" && (path[0].Field == "data" || path[0].Field == "binaryData")
	}
	if len(path) != 3 || path[0].Field != "metadata" || compare.IsServerManagedKey(path[2].Field) {
		return false
	}
	// These kinds default their labels to those of their pod template.
	return path[1].Field == "annotations" || path[1].Field == "labels" && kind != "Job.batch" && kind != "ReplicationController"
}
