package gate

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestRequiresApproval(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	newDeletions := func(count int, template Deletion) []Deletion {
		deletions := make([]Deletion, count)
		for i := range deletions {
			deletions[i] = template
			deletions[i].Name += strconv.Itoa(i)
		}
		return deletions
	}
	ofKind := func(count int, kind string) []Deletion {
		return newDeletions(count, Deletion{Kind: kind})
	}
	configMaps := func(count int) []Deletion { return ofKind(count, "ConfigMap") }
	newRecent := func(deletions []Deletion, isPrune bool, age time.Duration) map[Object]RecentDeletion {
		recent := map[Object]RecentDeletion{}
		for _, d := range deletions {
			recent[d.Object] = RecentDeletion{Time: now.Add(-age), IsPrune: isPrune}
		}
		return recent
	}
	prunes := func(planned []Deletion, inventorySize int) DeletionSet {
		return DeletionSet{IsPrune: true, Planned: planned, InventorySize: inventorySize}
	}
	deletes := func(planned ...[]Deletion) DeletionSet { return DeletionSet{Planned: slices.Concat(planned...)} }
	after := func(recent map[Object]RecentDeletion, set DeletionSet) DeletionSet {
		set.Recent = maps.Clone(recent)
		return set
	}
	crd := newDeletions(1, Deletion{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"})
	labeledNamespace := newDeletions(1, Deletion{Kind: "Namespace", HasMetadata: true})
	labeledConfigMap := newDeletions(1, Deletion{Kind: "ConfigMap", HasMetadata: true})
	customNamespace := newDeletions(1, Deletion{Group: "example.com", Kind: "Namespace"})
	approved := func(count int, kind string) []Deletion {
		return newDeletions(count, Deletion{Kind: kind, Name: "approved", Approved: true})
	}
	recentDeletes := newRecent(ofKind(40, "Pod"), false, 59*time.Second)
	expiredDeletes := newRecent(ofKind(40, "Pod"), false, time.Minute)
	recentPrunes := newRecent(ofKind(8, "Pod"), true, time.Second)

	for name, test := range map[string]struct {
		limit    string
		set      DeletionSet
		expected bool
	}{
		"no deletions":                         {"0", after(recentDeletes, deletes()), false},
		"10 prunes of 10":                      {"", prunes(configMaps(10), 10), false},
		"11 prunes of 21":                      {"", prunes(configMaps(11), 21), true},
		"11 prunes of 22":                      {"", prunes(configMaps(11), 22), false},
		"500 prunes of 1000":                   {"default", prunes(configMaps(500), 1000), false},
		"prune of a Namespace":                 {"", prunes(ofKind(1, "Namespace"), 100), true},
		"prune of a CRD":                       {"", prunes(crd, 100), true},
		"prune of a PersistentVolume":          {"", prunes(ofKind(1, "PersistentVolume"), 100), true},
		"prune of a PersistentVolumeClaim":     {"", prunes(ofKind(1, "PersistentVolumeClaim"), 100), true},
		"prune of another group's Namespace":   {"", prunes(customNamespace, 1), false},
		"3 prunes of 13 after 8":               {"", after(recentPrunes, prunes(configMaps(3), 13)), true},
		"3 prunes of 14 after 8":               {"", after(recentPrunes, prunes(configMaps(3), 14)), false},
		"a prune after deletes":                {"", after(recentDeletes, prunes(configMaps(1), 1)), false},
		"50 deletes":                           {"", deletes(configMaps(50)), false},
		"51 deletes":                           {"", deletes(configMaps(51)), true},
		"50 objects in two templates":          {"", deletes(configMaps(50), configMaps(50)), false},
		"10 deletes after 40":                  {"", after(recentDeletes, deletes(configMaps(10))), false},
		"11 deletes after 40":                  {"", after(recentDeletes, deletes(configMaps(11))), true},
		"11 deletes a minute after 40":         {"", after(expiredDeletes, deletes(configMaps(11))), false},
		"the same 40 deletes again":            {"", after(recentDeletes, deletes(ofKind(40, "Pod"))), false},
		"one Namespace":                        {"", deletes(ofKind(1, "Namespace"), configMaps(5)), false},
		"a Namespace and a CRD":                {"", deletes(ofKind(1, "Namespace"), crd), true},
		"a Namespace after a CRD":              {"", after(newRecent(crd, false, 0), deletes(ofKind(1, "Namespace"))), true},
		"a ConfigMap after two Namespaces":     {"", after(newRecent(ofKind(2, "Namespace"), false, 0), deletes(configMaps(1))), false},
		"a Namespace with labels":              {"", deletes(labeledNamespace), true},
		"a ConfigMap with labels":              {"", deletes(labeledConfigMap), false},
		"the rest of a blocked set":            {"", deletes(newDeletions(1, Deletion{WasBlocked: true})), true},
		"an approved set":                      {"", deletes(approved(60, "Namespace")), false},
		"an object that joins an approved set": {"", deletes(approved(60, "ConfigMap"), configMaps(1)), true},
		"a count that is reached":              {"60", deletes(ofKind(60, "Namespace")), false},
		"a count that is exceeded":             {"2", prunes(configMaps(3), 100), true},
		"a count over deletes and prunes":      {"40", after(recentDeletes, prunes(configMaps(1), 100)), true},
		"a count and a Namespace with labels":  {"1", deletes(labeledNamespace), false},
		"unlimited":                            {"unlimited", prunes(ofKind(100, "Namespace"), 100), false},
		"an invalid limit":                     {"Unlimited", deletes(configMaps(1)), true},
	} {
		t.Run(name, func(t *testing.T) {
			limit, _ := ParseDeletionLimit(test.limit)
			NewWithT(t).Expect(limit.RequiresApproval(test.set, now)).To(Equal(test.expected))
		})
	}
}

func TestParseDeletionLimitRejectsInvalidValues(t *testing.T) {
	for _, value := range []string{"-1", "+1", "1.5", "1e3", " 5", "50%", "all", "99999999999999999999"} {
		_, err := ParseDeletionLimit(value)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(v1.MaxDeletionsAnnotation + " is " + strconv.Quote(value))))
	}
}

func TestIsDeletionProtected(t *testing.T) {
	g := NewWithT(t)
	for value, expected := range map[string]bool{"": false, "false": false, "default": false, "true": true, "True": true, "yes": true} {
		live, err := objects.FromContent(map[string]any{
			"metadata": map[string]any{"name": "a", "annotations": map[string]any{v1.DeletionProtectionAnnotation: value}},
		})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(IsDeletionProtected(live)).To(Equal(expected), value)
	}
}

func TestApprovalDigestDependsOnlyOnTheSet(t *testing.T) {
	g := NewWithT(t)
	digest := ComputeApprovalDigest([]types.UID{"a", "b"})
	g.Expect(ComputeApprovalDigest([]types.UID{"b", "a", "b"})).To(Equal(digest))
	for _, other := range [][]types.UID{{"a"}, {"ab"}, {"a", "b", "c"}} {
		g.Expect(ComputeApprovalDigest(other)).NotTo(Equal(digest))
	}
}
