package templatesync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const unsatisfiedPrefix = "Dependencies were not satisfied: "

// Dependency is an object that must have RequiredState before a template is applied.
type Dependency struct {
	Kind schema.GroupVersionKind
	// Key identifies the object. Its namespace is ignored for a cluster-scoped kind.
	Key           objects.Key
	RequiredState fleetv1.ComplianceState
}

// parseDependencies merges a Policy's dependencies with a template's extraDependencies, without duplicates.
func parseDependencies(policyDependencies, extraDependencies []gjson.Result, localNamespace string) ([]Dependency, error) {
	var dependencies []Dependency
	for i, entry := range slices.Concat(policyDependencies, extraDependencies) {
		d := Dependency{
			Kind:          schema.FromAPIVersionAndKind(entry.Get("apiVersion").Str, entry.Get("kind").Str),
			Key:           objects.Key{Namespace: cmp.Or(entry.Get("namespace").Str, localNamespace), Name: entry.Get("name").Str},
			RequiredState: fleetv1.ComplianceState(entry.Get("compliance").Str),
		}
		if d.Kind.Group == fleetv1.Group && strings.HasSuffix(d.Kind.Kind, "Policy") {
			d.Key.Namespace = localNamespace
		}
		if i >= len(policyDependencies) && slices.ContainsFunc(dependencies, d.conflictsWith) {
			return nil, fmt.Errorf("dependency on %s has conflicting compliance states", d.Key.Name)
		}
		if !slices.Contains(dependencies, d) {
			dependencies = append(dependencies, d)
		}
	}
	return dependencies, nil
}

func (d Dependency) conflictsWith(other Dependency) bool {
	return d.Kind.GroupKind() == other.Kind.GroupKind() && d.Key == other.Key && d.RequiredState != other.RequiredState
}

// IsSatisfiedBy reports whether object has d.RequiredState. A nil object means that it or its kind does not exist.
func (d Dependency) IsSatisfiedBy(object *objects.Object) bool {
	requiresCompliant := d.RequiredState == fleetv1.Compliant
	switch {
	case d.Kind.GroupKind() == ConstraintTemplates.GroupKind():
		return (object != nil) == requiresCompliant
	case object == nil:
		return false
	case d.Kind.Group == Constraints.Group:
		total := object.Field("status.totalViolations")
		return total.Type == gjson.Number && (total.Int() == 0) == requiresCompliant
	}
	return d.RequiredState != "" && object.Field("status.compliant").Str == string(d.RequiredState)
}

// FormatPendingMessage returns the compliance message of a template with unsatisfied dependencies.
func (t Template) FormatPendingMessage(unsatisfied []Dependency) string {
	items := make([]string, len(unsatisfied))
	for i, d := range unsatisfied {
		items[i] = d.Kind.Kind + " " + d.Key.Name
	}
	slices.Sort(items)
	verb := "are"
	if len(items) == 1 {
		verb = "is"
	}
	text := fmt.Sprintf("%s%d %s still pending (%s)", unsatisfiedPrefix, len(items), verb, strings.Join(items, ", "))
	if t.IgnorePending {
		return string(fleetv1.Compliant) + "; " + text + " but ignorePending is true"
	}
	return string(fleetv1.Pending) + "; " + text
}
