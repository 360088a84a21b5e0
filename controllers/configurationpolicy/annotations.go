package configurationpolicy

import (
	"slices"
	"strings"
	"time"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// isControlAnnotation reports whether a change to the policy's annotation key is equivalent to a change of generation.
// It excludes the annotations that trigger-uninstall and the hub write.
func isControlAnnotation(key string) bool {
	return strings.HasPrefix(key, v1.Group+"/") && key != v1.UninstallingAnnotation && key != fleetv1.HubTemplatesErrorAnnotation
}

// encodeControlAnnotations returns a string that is equal for two policies only if their control annotations are.
func encodeControlAnnotations(object *objects.Object) string {
	var entries []string
	for key, value := range object.Field("metadata.annotations").ForEach {
		if isControlAnnotation(key.Str) {
			entries = append(entries, key.Str+"="+value.Raw)
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// hasAnnotationWriteAfter reports whether a field manager of one of object's control annotations wrote after since.
// The status does not record the annotations, so this detects a change that was made while no agent ran.
func hasAnnotationWriteAfter(object *objects.Object, since time.Time) bool {
	return slices.ContainsFunc(object.Managers(), func(manager objects.Manager) bool {
		return manager.Time.After(since) &&
			slices.ContainsFunc(fieldpath.ListOwnedKeys(manager.Fields, "metadata", "annotations"), isControlAnnotation)
	})
}
