package remediate

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// ID identifies an object independently of its API version.
type ID struct {
	schema.GroupKind
	objects.Key
}

// NewID returns the ID of the object with t's kind and key.
func NewID(t *evaluate.Template, key objects.Key) ID { return ID{t.Resource.GroupKind(), key} }

// CompareIDs orders objects by kind, namespace, name and group.
func CompareIDs(a, b ID) int {
	return cmp.Or(
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group))
}
