// Package audit scans the objects in files and on a cluster for failures of admission policies. It implements the admission command.
package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// Scan evaluates the objects in files, and those on a cluster, against the admission policies of either.
//
// Policies and bindings in the files are drafts: only they are evaluated, against the objects of both sources.
// Without drafts, the cluster's policies are evaluated against the objects in the files or, if there are no files,
// those on the cluster.
type Scan struct {
	Documents []manifests.Document
	// Cluster and User may be nil.
	Cluster *Cluster
	User    user.Info
	// LoadTaints, if set, adds the objects that the report must redact to taints. live is nil without a Cluster.
	// If it returns an error, it must have tainted every object.
	LoadTaints func(ctx context.Context, taints *taint.Registry, files *manifests.Source, live *objects.Store) error
}

type scanRun struct {
	Scan
	evaluator admission.Evaluator
	overlay   overlayReader
	report    Report

	subjects []fileObject
	policies map[string]*admission.Policy
	bindings map[string]*admission.Binding
}

type fileObject struct {
	*objects.Object
	resource objects.Resource
	file     string
}

// Run performs the scan. It returns an error for invalid input or a failed read from the cluster.
func (s Scan) Run(ctx context.Context) (*Report, error) {
	run := &scanRun{
		Scan: s, evaluator: admission.Evaluator{User: s.User}, policies: map[string]*admission.Policy{},
		bindings: map[string]*admission.Binding{},
		report:   Report{Failures: []Finding{}, Skipped: []Skip{}, Notes: []string{}},
	}
	if err := run.readFiles(ctx); err != nil {
		return nil, err
	}
	hasDrafts := len(run.policies)+len(run.bindings) > 0
	if s.Cluster != nil {
		if err := run.readCluster(ctx, hasDrafts); err != nil {
			return nil, err
		}
	} else if !hasDrafts {
		return nil, errors.New("the files hold no ValidatingAdmissionPolicy")
	}

	unbound := maps.Clone(run.policies)
	for _, name := range slices.Sorted(maps.Keys(run.bindings)) {
		binding := run.bindings[name]
		policy, target := run.policies[binding.Spec.PolicyName], Target{Policy: binding.Spec.PolicyName, Binding: name}
		delete(unbound, target.Policy)
		switch {
		case policy == nil && hasDrafts:
			return nil, fmt.Errorf("the binding %s names the policy %s, which was not found", name, target.Policy)
		case policy == nil:
			run.report.addSkip(target, "the policy was not found")
		case run.evaluator.GetSkipReason(policy) != "":
			run.report.addSkip(target, run.evaluator.GetSkipReason(policy))
		default:
			if err := run.evaluateBinding(ctx, policy, binding, s.Cluster != nil && (hasDrafts || len(s.Documents) == 0)); err != nil {
				return nil, fmt.Errorf("%s: %w", target, err)
			}
		}
	}
	for name := range unbound {
		run.report.addSkip(Target{Policy: name}, "it has no binding")
	}
	run.report.sortEntries()
	return &run.report, nil
}

func (s *scanRun) readFiles(ctx context.Context) error {
	var kinds []objects.Resource
	var server *version.Version
	if s.Cluster != nil {
		kinds, server = s.Cluster.Resources, s.Cluster.version
	}
	source, fileErrors := manifests.NewSource(s.Documents, kinds)
	if len(fileErrors) > 0 {
		return JoinFileErrors(fileErrors)
	}
	for _, duplicate := range source.Duplicates {
		s.report.addNote("%s repeats an object. As a policy, binding, param or Namespace, the first counts.", duplicate.Position)
	}
	var fileObjects []*objects.Object
	for _, document := range slices.Backward(s.Documents) {
		// Skip a document that cannot be stored in a cluster, such as a Kustomization.
		resource, _ := source.Resolve(ctx, document.Object.GroupVersionKind())
		object, err := manifests.ToStoredForm(document.Object, resource)
		if err != nil || resource.Kind == "" {
			continue
		}
		if source.IsInferredClusterScoped(resource.GroupVersionKind) {
			s.report.addNote("%s counts as cluster-scoped: the files have neither its CRD nor one with a namespace.", resource.Kind)
		}
		fileObjects = append(fileObjects, object)
		if !admission.IsExempt(resource) {
			s.subjects = append(s.subjects, fileObject{object, resource, document.File})
		}
		if err := s.addPolicyOrBinding(object, server, true); err != nil {
			fileErrors = append(fileErrors, &manifests.Error{Position: document.Position, Err: err})
		}
	}
	slices.Reverse(s.subjects)
	slices.Reverse(fileErrors)
	s.evaluator.Reader = source
	if s.Cluster != nil {
		s.overlay = overlayReader{source, objects.NewSnapshot(nil, fileObjects), s.Cluster}
		s.evaluator.Reader, s.evaluator.Authorizer = s.overlay, s.Cluster
	}
	s.loadTaints(ctx, source)
	return JoinFileErrors(fileErrors)
}

func (s *scanRun) loadTaints(ctx context.Context, files *manifests.Source) {
	if s.LoadTaints == nil {
		return
	}
	var live *objects.Store
	if s.Cluster != nil {
		live = s.Cluster.store
	}
	s.evaluator.Taints = taint.NewRegistry()
	if err := s.LoadTaints(ctx, s.evaluator.Taints, files, live); err != nil {
		s.report.addNote("Only fixed messages are shown, because it is unknown which objects contain secret values; "+
			"pass --show-secrets to print the others: %v", err)
	}
}

// JoinFileErrors joins fileErrors into one error. It returns nil if there are none.
func JoinFileErrors(fileErrors []*manifests.Error) error {
	errs := make([]error, len(fileErrors))
	for i, fileError := range fileErrors {
		errs[i] = fileError
	}
	return errors.Join(errs...)
}

// addPolicyOrBinding adds object to the scan if it is a policy or a binding. A draft policy must compile on the version server.
func (s *scanRun) addPolicyOrBinding(object *objects.Object, server *version.Version, isDraft bool) (err error) {
	switch object.GroupVersionKind().GroupKind() {
	case admission.Bindings.GroupKind():
		s.bindings[object.Name], err = admission.DecodeBinding(object)
	case admission.Policies.GroupKind():
		var definition *admission.Definition
		definition, err = admission.DecodeDefinition(object)
		if err == nil && isDraft {
			err = admission.Lint(definition, server)
		}
		if err == nil {
			s.policies[object.Name] = admission.Compile(definition)
		}
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", object.GroupVersionKind().Kind, object.Name, err)
	}
	return nil
}

// readCluster adds the cluster's bindings of draft policies and its policies of draft bindings. Without drafts, it adds all.
func (s *scanRun) readCluster(ctx context.Context, hasDrafts bool) error {
	boundPolicies := sets.New[string]()
	for _, binding := range s.bindings {
		boundPolicies.Insert(binding.Spec.PolicyName)
	}
	for _, resource := range []objects.Resource{admission.Bindings, admission.Policies} {
		clusterObjects, err := s.overlay.listUnshadowed(ctx, resource, "", nil)
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource.Plural, err)
		}
		for _, object := range clusterObjects {
			if !hasDrafts || resource == admission.Policies && boundPolicies.Has(object.Name) ||
				s.policies[object.Field("spec.policyName").Str] != nil {
				if err := s.addPolicyOrBinding(object, nil, false); err != nil {
					return err
				}
			}
		}
	}
	for _, policy := range s.policies {
		for _, warning := range s.Cluster.typeChecker.Check(policy.Definition) {
			s.report.addNote("Type checking of policy %s, %s: %s", policy.Name, warning.FieldRef, warning.Warning)
		}
	}
	return nil
}

func (s *scanRun) evaluateBinding(ctx context.Context, policy *admission.Policy, binding *admission.Binding, includeCluster bool) error {
	evaluateObject := func(object *objects.Object, resource objects.Resource, file string) error {
		content := object.Content()
		if resource.GroupKind() == objects.Namespaces.GroupKind() {
			(&unstructured.Unstructured{Object: content}).SetLabels(object.Labels()) // Labels includes the name label.
		}
		result, err := s.evaluator.Evaluate(ctx, policy, binding, admission.Subject{
			Resource: resource, Key: object.Key, Content: content, Stored: file == "",
		})
		if result.Matched && file != "" {
			s.report.addNote("Objects from files lack the defaults that the API server would fill in.")
		}
		id := taint.ID{Kind: resource.GroupKind(), Key: object.Key}
		if s.evaluator.Taints.Flags(id) != 0 {
			admission.RedactMessages(result.Failures)
		}
		key := s.evaluator.Taints.RedactKey(id)
		ref := ObjectRef{resource.GroupVersion().String(), resource.Kind, key.Namespace, key.Name, file}
		s.report.addResult(Target{policy.Name, binding.Name, ref}, result)
		return err
	}
	for _, subject := range s.subjects {
		if err := evaluateObject(subject.Object, subject.resource, subject.file); err != nil {
			return err
		}
	}
	if !includeCluster {
		return nil
	}
	resources, err := s.Cluster.findMatchingResources(policy)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		clusterObjects, err := s.overlay.listUnshadowed(ctx, resource, "", nil)
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource.Plural, err)
		}
		for _, object := range clusterObjects {
			if err := evaluateObject(object, resource, ""); err != nil {
				return err
			}
		}
	}
	return nil
}
