package gate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// RecentDeletionPeriod is how long a completed deletion counts toward the limits.
	RecentDeletionPeriod = time.Minute

	// UnlimitedDeletions is the value of v1.MaxDeletionsAnnotation that disables the limits.
	UnlimitedDeletions = "unlimited"

	maxPrunes          = 10
	maxDeletes         = 50
	maxCriticalDeletes = 1
)

// criticalKinds are the kinds whose deletion also destroys other objects or stored data.
var criticalKinds = []schema.GroupKind{
	objects.Namespaces.GroupKind(), objects.CRDs.GroupKind(), {Kind: "PersistentVolume"}, {Kind: "PersistentVolumeClaim"},
}

// IsCritical reports whether the object is a Namespace, CustomResourceDefinition, PersistentVolume or PersistentVolumeClaim.
func (o Object) IsCritical() bool {
	return slices.Contains(criticalKinds, schema.GroupKind{Group: o.Group, Kind: o.Kind})
}

// IsDeletionProtected reports whether live must never be deleted or recreated. An unknown annotation value protects it.
func IsDeletionProtected(live *objects.Object) bool {
	value := live.Annotation(v1.DeletionProtectionAnnotation)
	return value != "" && value != "false" && value != v1.DefaultAnnotationValue
}

// DeletionLimit is a parsed v1.MaxDeletionsAnnotation. The zero value selects the default thresholds.
type DeletionLimit struct {
	isSet, isUnlimited bool
	maxCount           int
}

// ParseDeletionLimit parses value. If that is invalid, it returns an error and a limit that allows no deletion.
func ParseDeletionLimit(value string) (DeletionLimit, error) {
	switch value {
	case "", v1.DefaultAnnotationValue:
		return DeletionLimit{}, nil
	case UnlimitedDeletions:
		return DeletionLimit{isSet: true, isUnlimited: true}, nil
	}
	count, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return DeletionLimit{isSet: true}, fmt.Errorf("the annotation %s is %.64q, expected a non-negative integer, %q or %q",
			v1.MaxDeletionsAnnotation, value, UnlimitedDeletions, v1.DefaultAnnotationValue)
	}
	return DeletionLimit{isSet: true, maxCount: int(count)}, nil
}

// IsUnlimited reports whether no set requires approval.
func (l DeletionLimit) IsUnlimited() bool { return l.isUnlimited }

// Deletion is a planned prune, delete or recreate of an existing object.
type Deletion struct {
	Object
	// Approved means that an approval covers the object. It still counts toward the limit for the others.
	Approved bool
	// WasBlocked means that an earlier decision, for the same generation and limit, blocked this deletion.
	WasBlocked bool
	// HasMetadata means that a named mustnothave template also specifies labels or annotations.
	HasMetadata bool
}

// RecentDeletion is a deletion that the API server accepted.
type RecentDeletion struct {
	Time    time.Time
	IsPrune bool
}

// IsExpired reports whether the deletion no longer counts at now.
func (d RecentDeletion) IsExpired(now time.Time) bool { return now.Sub(d.Time) >= RecentDeletionPeriod }

// DeletionSet holds either all the prunes, or all the deletes and recreates, that one policy plans.
type DeletionSet struct {
	IsPrune bool
	// Planned may list an object more than once.
	Planned []Deletion
	// Recent holds the policy's earlier deletions of both types.
	Recent map[Object]RecentDeletion
	// InventorySize is the size of the inventory, with the planned prunes and without the recent ones.
	InventorySize int
}

// RequiresApproval reports whether the deletions of set that are not Approved are blocked at now.
// A blocked set stays blocked as it shrinks, so that correcting its cause object by object does not delete the rest.
func (l DeletionLimit) RequiresApproval(set DeletionSet, now time.Time) bool {
	unapproved := slices.DeleteFunc(slices.Clone(set.Planned), func(d Deletion) bool { return d.Approved })
	if l.isUnlimited || len(unapproved) == 0 {
		return false
	}
	if slices.ContainsFunc(unapproved, func(d Deletion) bool { return d.WasBlocked }) {
		return true
	}

	// An object counts once, however often another client creates it again.
	counted := make(map[Object]struct{}, len(set.Planned))
	for _, d := range set.Planned {
		counted[d.Object] = struct{}{}
	}
	plannedCount := len(counted)
	for object, recent := range set.Recent {
		if !recent.IsExpired(now) && (l.isSet || recent.IsPrune == set.IsPrune) {
			counted[object] = struct{}{}
		}
	}
	count := len(counted)
	hasCritical := slices.ContainsFunc(unapproved, Deletion.IsCritical)

	switch {
	case l.isSet:
		return count > l.maxCount
	case set.IsPrune:
		return hasCritical || count > maxPrunes && 2*count > set.InventorySize+count-plannedCount
	case count > maxDeletes, slices.ContainsFunc(unapproved, func(d Deletion) bool { return d.HasMetadata && d.IsCritical() }):
		return true
	}
	criticalCount := 0
	for object := range counted {
		if object.IsCritical() {
			criticalCount++
		}
	}
	return hasCritical && criticalCount > maxCriticalDeletes
}

// ComputeApprovalDigest returns the value of v1.ApprovedDeletionsAnnotation that approves exactly uids, in any order.
func ComputeApprovalDigest(uids []types.UID) string {
	hash := sha256.New()
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(uids))) {
		_, _ = fmt.Fprintf(hash, "%q", uid)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// IsApprovalSet reports whether value, of v1.ApprovedDeletionsAnnotation, may approve any deletion.
func IsApprovalSet(value string) bool { return value != "" && value != v1.DefaultAnnotationValue }
