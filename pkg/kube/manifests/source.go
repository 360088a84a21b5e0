package manifests

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Source is an objects.Source and objects.Reader that simulates a cluster containing a set of documents.
// It serves the built-in Kubernetes kinds, and infers others from the CRDs and objects in the documents.
// Any other kind is assumed to exist and to have no objects.
type Source struct {
	*objects.Snapshot
	// Duplicates are the documents that were skipped because an earlier one has the same kind and key.
	Duplicates []*Error

	served map[schema.GroupVersionKind]objects.Resource
	// inferred holds the kinds known only from objects, whose other versions are unknown.
	inferred map[schema.GroupKind]objects.Resource
	// definedKinds holds the kinds all of whose versions are in served.
	definedKinds        sets.Set[schema.GroupKind]
	kindsAreExhaustive  bool
	isAssumedNamespaced func(schema.GroupVersionKind) (namespaced bool)
}

// NewSource serves documents in the form that a cluster would store, but without defaults or server-assigned
// fields. The Namespace default always exists, and contains the namespaced objects that specify no namespace.
// If kinds is not nil, it replaces the built-in kinds, and no kind is assumed.
func NewSource(documents []Document, kinds []objects.Resource) (*Source, []*Error) {
	s := &Source{
		served: map[schema.GroupVersionKind]objects.Resource{}, inferred: map[schema.GroupKind]objects.Resource{},
		definedKinds: sets.Set[schema.GroupKind]{}, kindsAreExhaustive: kinds != nil,
	}
	s.registerKinds(documents, kinds)

	type identity struct {
		kind schema.GroupKind
		key  objects.Key
	}
	firstPositions := make(map[identity]Position, len(documents))
	storedObjects := make([]*objects.Object, 1, len(documents)+1)
	storedObjects[0], _ = objects.Parse(objects.Namespaces.GroupVersionKind, []byte(`{"metadata":{"name":"default"}}`))
	storedObjects[0], _ = ToStoredForm(storedObjects[0], objects.Namespaces)
	var errs []*Error
	for _, d := range documents {
		kind := d.Object.GroupVersionKind()
		if kind.Group == "kustomize.config.k8s.io" {
			continue
		}
		resource, known := s.findResource(kind)
		if !known {
			errs = append(errs, &Error{d.Position, apierror.UnknownKindError{GroupVersionKind: kind}})
			continue
		}
		o, err := ToStoredForm(d.Object, resource)
		if err != nil {
			errs = append(errs, &Error{d.Position, err})
			continue
		}
		id := identity{kind.GroupKind(), o.Key}
		if position, duplicate := firstPositions[id]; duplicate {
			s.Duplicates = append(s.Duplicates,
				&Error{d.Position, fmt.Errorf("ignoring %s %s, which is already in %s", kind.Kind, o.Key, position)})
			continue
		}
		firstPositions[id], storedObjects = d.Position, append(storedObjects, o)
	}
	s.Snapshot = objects.NewSnapshot(nil, storedObjects)
	return s, errs
}

func (s *Source) registerKinds(documents []Document, kinds []objects.Resource) {
	register := func(resources ...objects.Resource) {
		for _, r := range resources {
			s.served[r.GroupVersionKind] = r
			s.definedKinds.Insert(r.GroupKind())
		}
	}
	const policyAPIVersion = "policy.open-cluster-management.io/v1"
	register(objects.Namespaces, objects.CRDs, objects.NewResource(policyAPIVersion, "Policy", "policies", true),
		objects.NewResource(policyAPIVersion, "ConfigurationPolicy", "configurationpolicies", true))
	for _, d := range documents {
		kind := d.Object.GroupVersionKind()
		if kind == objects.CRDs.GroupVersionKind {
			register(ListCRDResources(d.Object)...)
		}
		if r, visited := s.inferred[kind.GroupKind()]; !visited || !r.Namespaced && d.Object.Namespace != "" {
			s.inferred[kind.GroupKind()] = inferResource(kind, isBuiltin(kind) || d.Object.Namespace != "")
		}
	}
	register(kinds...)
}

func (s *Source) findResource(kind schema.GroupVersionKind) (objects.Resource, bool) {
	if r, served := s.served[kind]; served || s.definedKinds.Has(kind.GroupKind()) {
		return r, served
	}
	r, isInferred := s.inferred[kind.GroupKind()]
	if isBuiltin(kind) && (isInferred && r.GroupVersionKind == kind || (isInferred || !s.kindsAreExhaustive) && !isRemovedVersion(kind)) {
		return inferResource(kind, true), true
	}
	isInferred = isInferred && (r.GroupVersionKind == kind || !isBuiltin(r.GroupVersionKind))
	r.GroupVersionKind = kind
	return r, isInferred
}

// IsInferredClusterScoped reports whether kind is treated as cluster-scoped only because none of its objects has a namespace.
func (s *Source) IsInferredClusterScoped(kind schema.GroupVersionKind) bool {
	r, isInferred := s.inferred[kind.GroupKind()]
	return isInferred && !r.Namespaced && !s.definedKinds.Has(kind.GroupKind()) && !isClusterScoped(kind.GroupKind())
}

// WithAssumedScope returns a copy of s that calls namespaced for each assumed kind.
// By default an assumed kind is namespaced, unless it is in clusterScopedKinds.
func (s *Source) WithAssumedScope(namespaced func(schema.GroupVersionKind) bool) *Source {
	clone := *s
	clone.isAssumedNamespaced = namespaced
	return &clone
}

// Resolve implements objects.Reader.
func (s *Source) Resolve(_ context.Context, kind schema.GroupVersionKind) (objects.Resource, error) {
	if r, known := s.findResource(kind); known {
		return r, nil
	}
	// An unknown kind or version in a built-in group is misspelled or removed: no CRD can add it.
	builtinGroup := scheme.Scheme.IsGroupRegistered(kind.Group)
	if s.kindsAreExhaustive || s.definedKinds.Has(kind.GroupKind()) || builtinGroup || kind.Kind == "" || kind.Version == "" {
		return objects.Resource{}, apierror.UnknownKindError{GroupVersionKind: kind}
	}
	return inferResource(kind, s.isAssumedNamespaced == nil || s.isAssumedNamespaced(kind)), nil
}

// View implements objects.Source.
func (s *Source) View(func(objects.Change)) objects.View { return objects.NewStaticView(s) }

// ToStoredForm returns o as a Source stores it. Selectors match a Namespace by the name
// label that a server adds, but the label is not in its content, and therefore not in diffs.
func ToStoredForm(o *objects.Object, resource objects.Resource) (*objects.Object, error) {
	o, err := normalizeObject(o, resource)
	if err == nil && resource.GroupKind() == objects.Namespaces.GroupKind() {
		o = o.WithSelectorLabels(objects.WithNamespaceNameLabel(o.Labels(), o.Name))
	}
	return o, err
}

func normalizeObject(o *objects.Object, resource objects.Resource) (*objects.Object, error) {
	if o.Name == "" {
		return nil, fmt.Errorf("the %s has no metadata.name, or one that is not a string", resource.Kind)
	}
	serverAssignedFields := []string{"resourceVersion", "uid", "creationTimestamp", "selfLink"}
	rawMetadata := o.Field("metadata")
	if namespace := rawMetadata.Get("namespace"); o.Namespace == "" && namespace.String() != "" {
		return nil, fmt.Errorf("the metadata.namespace of %s %s is not a string: it needs quotes", resource.Kind, o.Name)
	}
	hasStringData := resource.GroupKind() == objects.Secrets.GroupKind() && o.Field("stringData").Exists()
	if resource.Namespaced == (o.Namespace != "") && !hasStringData &&
		!slices.ContainsFunc(serverAssignedFields, func(field string) bool { return rawMetadata.Get(field).Exists() }) {
		return o, nil
	}

	content := o.Content()
	metadata, _ := content["metadata"].(map[string]any)
	for _, field := range serverAssignedFields {
		delete(metadata, field)
	}
	if !resource.Namespaced {
		delete(metadata, "namespace")
	} else if o.Namespace == "" {
		metadata["namespace"] = metav1.NamespaceDefault
	}
	if hasStringData {
		// An input file may have unquoted numbers and booleans, which FoldStringData does not accept.
		stringData := map[string]any{}
		for key, value := range o.Field("stringData").Map() {
			stringData[key] = value.String()
		}
		content["stringData"] = stringData
		if !o.Field("data").IsObject() {
			delete(content, "data")
		}
		objects.FoldStringData(content)
	}
	return objects.FromContent(content)
}
