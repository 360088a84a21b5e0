package manifests

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// clusterScopedKinds lists the cluster-scoped kinds by group; "*" matches the whole group. Besides the
// built-in kinds it has kinds that policies often use and whose CRDs are rarely among the inputs.
var clusterScopedKinds = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"":                                  "ComponentStatus Namespace Node PersistentVolume",
		"admissionregistration.k8s.io":      "*",
		"apiextensions.k8s.io":              "*",
		"apiregistration.k8s.io":            "*",
		"authentication.k8s.io":             "SelfSubjectReview TokenReview",
		"authorization.k8s.io":              "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
		"certificates.k8s.io":               "CertificateSigningRequest ClusterTrustBundle",
		"flowcontrol.apiserver.k8s.io":      "*",
		"internal.apiserver.k8s.io":         "*",
		"networking.k8s.io":                 "IngressClass IPAddress ServiceCIDR",
		"node.k8s.io":                       "*",
		"policy.open-cluster-management.io": "EnforcementWindow PolicyExemption",
		"rbac.authorization.k8s.io":         "ClusterRole ClusterRoleBinding",
		"resource.k8s.io":                   "DeviceClass DeviceTaintRule ResourcePoolStatusRequest ResourceSlice",
		"scheduling.k8s.io":                 "PriorityClass",
		"storage.k8s.io":                    "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
		"storagemigration.k8s.io":           "*",

		"cluster.open-cluster-management.io": "ClusterClaim ManagedCluster ManagedClusterSet",
		"config.openshift.io":                "*",
		"constraints.gatekeeper.sh":          "*",
		"kyverno.io":                         "ClusterPolicy",
		"machineconfiguration.openshift.io":  "*",
		"project.openshift.io":               "*",
		"security.openshift.io":              "SecurityContextConstraints",
		"templates.gatekeeper.sh":            "*",
		"user.openshift.io":                  "*",
	}
})

func isClusterScoped(kind schema.GroupKind) bool {
	kinds := clusterScopedKinds()[kind.Group]
	return kinds == "*" || slices.Contains(strings.Fields(kinds), kind.Kind)
}

// isBuiltin reports whether Kubernetes itself defines kind.
func isBuiltin(kind schema.GroupVersionKind) bool { return scheme.Scheme.Recognizes(kind) }

// removedByMinorVersion is the latest Kubernetes 1.x whose API removals are assumed to apply to every cluster.
const removedByMinorVersion = 29

// isRemovedVersion reports whether Kubernetes no longer serves this version of a built-in kind.
func isRemovedVersion(kind schema.GroupVersionKind) bool {
	object, _ := scheme.Scheme.New(kind)
	if lifecycle, removable := object.(interface{ APILifecycleRemoved() (major, minor int) }); removable {
		_, minor := lifecycle.APILifecycleRemoved()
		return minor <= removedByMinorVersion
	}
	return false
}

// inferResource derives the plural and scope of kind from its name.
func inferResource(kind schema.GroupVersionKind, namespaced bool) objects.Resource {
	resource, singular := meta.UnsafeGuessKindToResource(kind)
	plural, name := resource.Resource, singular.Resource
	hasAnySuffix := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case hasAnySuffix("ay", "ey", "oy", "uy"):
		plural = name + "s"
	case hasAnySuffix("x", "ch", "sh"):
		plural = name + "es"
	case hasAnySuffix("ts", "gs", "ns") && name != "dns":
		plural = name // already a plural, such as SecurityContextConstraints
	}
	namespaced = namespaced && !isClusterScoped(kind.GroupKind())
	return objects.Resource{GroupVersionKind: kind, Plural: plural, Namespaced: namespaced, Watchable: true}
}

// ListCRDResources returns the resources that crd serves.
func ListCRDResources(crd *objects.Object) (resources []objects.Resource) {
	spec := crd.Field("spec")
	for _, version := range spec.Get("versions").Array() {
		if served := version.Get("served"); served.Bool() || !served.Exists() {
			resources = append(resources, objects.NewResource(spec.Get("group").Str+"/"+version.Get("name").Str,
				spec.Get("names.kind").Str, spec.Get("names.plural").Str, spec.Get("scope").Str != "Cluster"))
		}
	}
	return resources
}
