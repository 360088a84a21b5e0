package evaluate

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// Template is one object template and its results: a scope for each
// namespace, and in each scope a target for each object.
type Template struct {
	Index int
	// Spec has its compliance types in canonical spelling.
	Spec       v1.ObjectTemplate
	APIVersion string
	// Resource has only its GroupVersionKind set until discovery resolves it.
	Resource objects.Resource
	// Name is empty unless the definition has a literal name.
	Name string

	evaluation         *Evaluation
	rawText            string
	namespace          string
	templatedNamespace bool
	selector           labels.Selector
	goTemplate         *render.Template
	rules              *rules.Set
	validationsText    string
	secrets            *redact.Set
	keyScan            atomic.Pointer[keyScan]
	// definitionErr is reported before the kind is resolved, and parseErr after.
	definitionErr, parseErr *EvaluationError

	view              objects.View
	sharedRender      renderCache
	recordedLookups   lookupSet // of sharedRender
	resolveErr        *EvaluationError
	resolved          bool
	namespaceRevision uint64
	scopes            map[string]*scope

	schemaMu     sync.Mutex
	schema       *compare.Schema
	schemaLoaded bool
	parsedCRD    parsedCRD

	evalErrs      map[objects.Key]*EvaluationError
	failedScopes  sets.Set[*scope]
	failedTargets sets.Set[*Target]
	// unremediated holds the targets that were evaluated while an EvaluationError blocked remediation.
	unremediated sets.Set[*Target]
	latest       []*Result
	revision     uint64
	// isEvaluatingInAdvance postpones remediation, while an earlier template of the current Run is remediated.
	isEvaluatingInAdvance bool

	dirty dirtySet
}

// setMember inserts item into *set or deletes it. It allocates *set on first use, because most templates' sets stay empty.
func setMember[T comparable](set *sets.Set[T], item T, isMember bool) {
	switch {
	case !isMember:
		set.Delete(item)
	case *set == nil:
		*set = sets.New(item)
	default:
		set.Insert(item)
	}
}

// dirtySet holds what the next run must evaluate.
type dirtySet struct {
	// resolve means that the kind, or its schema, may have changed.
	resolve bool
	// allDirty means that every scope and target may have changed.
	allDirty bool
	scopes   sets.Set[*scope]
	targets  sets.Set[*Target]
}

func newTemplate(e *Evaluation, spec v1.ObjectTemplate) *Template {
	t := &Template{Spec: spec, evaluation: e, scopes: map[string]*scope{}}
	t.view = e.objects.View(func(objects.Change) { e.markDirty(func() { t.dirty.resolve = true }) })
	t.sharedRender.invalidate = func() { t.dirty.allDirty = true }
	return t
}

// IsMustNotHave reports whether the complianceType is mustnothave.
func (t *Template) IsMustNotHave() bool { return t.Spec.ComplianceType == v1.MustNotHave }

// HasSelector reports whether a label selector provides the object names.
func (t *Template) HasSelector() bool { return t.selector != nil }

// Revision returns a counter that increases whenever the template's report may have changed.
func (t *Template) Revision() uint64 { return t.revision }

// LatestResults returns the results that the latest Run computed.
func (t *Template) LatestResults() []*Result { return t.latest }

// EvaluationError returns the error that replaces the template's results, or nil. Of several, it returns the first by object key.
func (t *Template) EvaluationError() *EvaluationError {
	if t.resolveErr != nil || len(t.evalErrs) == 0 {
		return t.resolveErr
	}
	return t.evalErrs[slices.MinFunc(slices.Collect(maps.Keys(t.evalErrs)), compareKeys)]
}

// Results yields every result, in unspecified order.
func (t *Template) Results() iter.Seq[*Result] {
	return func(yield func(*Result) bool) {
		for _, s := range t.scopes {
			if s.result != nil && !yield(s.result) {
				return
			}
			for target := range s.targets.values() {
				if target.result != nil && !yield(target.result) {
					return
				}
			}
		}
	}
}

// TemplateSecrets returns the secret values that templates substituted into f.Definition.
func (t *Template) TemplateSecrets(f *Finding) *redact.Set { return redact.Union(t.secrets, f.secrets) }

// RedactKey masks secret values in key, because this or another template can render a name from a secret. f may be nil.
func (t *Template) RedactKey(f *Finding, key objects.Key) objects.Key {
	secrets := t.secrets
	if f != nil {
		secrets = t.TemplateSecrets(f)
	}
	redacted := key
	if secrets.IsSensitive() {
		redacted = objects.Key{Namespace: secrets.RedactName(key.Namespace), Name: secrets.RedactName(key.Name)}
	}
	if f == nil {
		return redacted
	}
	return t.redactTaintedKey(key, redacted)
}

// CollectSecrets returns every value that must be redacted from text about f. f may be nil.
func (t *Template) CollectSecrets(f *Finding) *redact.Set {
	if f == nil {
		return t.secrets
	}
	secrets := t.collectKnownSecrets(f)
	if t.Resource.GroupKind() != objects.Secrets.GroupKind() {
		return secrets
	}
	if f.Definition != nil {
		secrets = redact.Union(secrets, redact.FromSecret(f.Definition.Content()))
	}
	if f.Live != nil {
		secrets = redact.Union(secrets, redact.FromSecret(f.Live.Content()))
	}
	return secrets
}

// syncScopes resolves the kind, and creates or removes scopes so that there is one for each namespace.
func (t *Template) syncScopes(ctx context.Context) {
	t.resolved, t.namespaceRevision = true, t.evaluation.namespaces.revision
	names, evalErr := t.resolveNamespaces(ctx)
	if evalErr != nil || t.resolveErr != nil {
		t.incrementRevision()
	}
	t.resolveErr = evalErr
	for name, s := range t.scopes {
		if !names.Has(name) {
			t.removeScope(s)
		}
	}
	for name := range names {
		if t.scopes[name] == nil {
			t.scopes[name] = newScope(t, name)
			t.incrementTargetSetRevision()
		}
	}
}

// resolveNamespaces resolves the kind and returns the namespaces to evaluate. The name "" means cluster scope or a templated namespace.
func (t *Template) resolveNamespaces(ctx context.Context) (sets.Set[string], *EvaluationError) {
	if t.definitionErr != nil {
		return nil, t.definitionErr
	}
	resource, err := t.view.Resolve(ctx, t.Resource.GroupVersionKind)
	switch {
	case apierror.IsUnknownKind(err):
		if t.skipsUnknownKind(ctx) {
			return nil, &EvaluationError{Reason: AllSkipped}
		}
		return nil, &EvaluationError{Reason: UnknownKind}
	case err != nil:
		return nil, &EvaluationError{DiscoveryFailed, err}
	case resource != t.Resource:
		t.removeAllScopes()
		t.sharedRender.close()
		t.Resource = resource
	}

	selection := t.evaluation.namespaces
	names := sets.New("")
	switch {
	case !resource.Namespaced:
		if t.namespace != "" && !selection.spec.IsEmpty() {
			return nil, &EvaluationError{Reason: NamespaceMismatch}
		}
	case t.namespace != "":
		names = sets.New(t.namespace)
	case t.templatedNamespace && selection.spec.IsEmpty():
	case selection.err != nil && !selection.spec.IsEmpty():
		return nil, &EvaluationError{InvalidNamespaceSelector, selection.err}
	case len(selection.names) == 0:
		return nil, &EvaluationError{Reason: NoNamespace}
	default:
		names = selection.names
	}
	if t.parseErr != nil {
		return nil, t.parseErr
	}
	if t.goTemplate == nil {
		if evalErr := t.checkDefinition(ctx, t.sharedRender.result); evalErr != nil {
			return nil, evalErr
		}
	}
	return names, nil
}

// skipsUnknownKind reports whether the template calls skipObject, which lets one policy apply to clusters with and without a CRD.
func (t *Template) skipsUnknownKind(ctx context.Context) bool {
	if t.goTemplate == nil || !t.goTemplate.Dependencies().Skip {
		return false
	}
	defer t.sharedRender.valid.Store(false)
	return t.sharedRender.get(ctx, t, render.Target{HasName: true, HasNamespace: true}, nil).skipped
}

func (t *Template) incrementRevision() {
	t.revision++
	t.evaluation.revision++
}

func (t *Template) incrementTargetSetRevision() {
	t.incrementRevision()
	t.evaluation.targetSetRevision++
}

func (t *Template) setEvaluationError(key objects.Key, evalErr *EvaluationError) {
	if evalErr == t.evalErrs[key] {
		return
	}
	t.incrementRevision()
	if evalErr == nil {
		delete(t.evalErrs, key)
		return
	}
	if t.evalErrs == nil {
		t.evalErrs = map[objects.Key]*EvaluationError{}
	}
	t.evalErrs[key] = evalErr
}

func (t *Template) removeTarget(target *Target) {
	target.close()
	t.setEvaluationError(target.key, nil)
	delete(t.failedTargets, target)
	delete(t.unremediated, target)
	if remediator := t.evaluation.options.Remediator; remediator != nil {
		remediator.Forget(target)
	}
	if e, result := t.evaluation, target.result; e.options.OnTargetRemoved != nil && result != nil && !e.releasing {
		e.options.OnTargetRemoved(t.Resource, t.RedactKey(result.Finding, result.Key))
	}
	t.incrementTargetSetRevision()
}

func (t *Template) removeScope(s *scope) {
	for target := range s.targets.values() {
		t.removeTarget(target)
	}
	s.close()
	t.setEvaluationError(objects.Key{Namespace: s.namespace}, nil)
	delete(t.failedScopes, s)
	delete(t.scopes, s.namespace)
	t.incrementTargetSetRevision()
}

func (t *Template) removeAllScopes() {
	for _, s := range t.scopes {
		t.removeScope(s)
	}
}

func (t *Template) close() {
	t.removeAllScopes()
	t.sharedRender.close()
	t.view.Close()
}

func compareKeys(a, b objects.Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
