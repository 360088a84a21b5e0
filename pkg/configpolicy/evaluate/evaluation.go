// Package evaluate compares objects with a ConfigurationPolicy. It reads and
// never writes. A result is cached for each template and object, so that a
// change recomputes only the results that depend on it.
package evaluate

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// Server sends uncached requests to the API server. Evaluation calls Create, Update and Patch only as dry runs.
type Server interface {
	Create(ctx context.Context, resource objects.Resource, namespace string, content map[string]any,
		options objects.WriteOptions) (*objects.Object, error)
	Update(ctx context.Context, resource objects.Resource, key objects.Key, content map[string]any,
		options objects.WriteOptions) (*objects.Object, error)
	Patch(ctx context.Context, resource objects.Resource, key objects.Key, mergePatch []byte,
		options objects.WriteOptions) (*objects.Object, error)
	Fetch(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error)
}

// Remediator executes the planned writes of an enforcing policy.
type Remediator interface {
	// Apply receives the newly evaluated targets of one template, compliant ones included.
	// It returns the outcome of each target, in the same order, or nil if it did nothing.
	Apply(ctx context.Context, template *Template, targets []*Target) []Outcome
	// Forget releases the state of a target that the policy no longer addresses.
	Forget(target *Target)
}

// Cluster holds the dependencies that all evaluations share.
type Cluster struct {
	Objects objects.Source
	// Keys provides the encryption Secret, from the cluster that stores the policies.
	Keys objects.Source
	// Server is nil offline, where the locally merged object replaces the dry-run response.
	Server Server
	Engine *render.Engine
	// Taints may be nil. Engine must have the same registry.
	Taints *taint.Registry
	// DropTerminatingNamespaces is the behavior of terminatingInclusion: Default.
	DropTerminatingNamespaces bool

	schemas schemaCache
}

// Options holds the settings of one evaluation.
type Options struct {
	// Remediator may be nil: an enforcing policy's writes are then planned but not executed.
	Remediator Remediator
	// Objects, if set, overrides Cluster.Objects.
	Objects objects.Source
	// Secrets are the values that hub templates substituted into the spec.
	Secrets *redact.Set
	// OnChange, if set, is called from any goroutine when an input of the evaluation changes. It must not block.
	OnChange func()
	// OnCompare, if set, is called after each comparison of an existing object, from any goroutine.
	OnCompare ComparisonObserver
	// OnTargetRemoved, if set, is called when Run finds that a template no longer addresses an object.
	OnTargetRemoved func(objects.Resource, objects.Key)
}

// Evaluation holds the results of one generation of one policy. Only HasPendingChanges is safe for concurrent use.
type Evaluation struct {
	cluster *Cluster
	policy  *v1.ConfigurationPolicy
	options Options
	objects objects.Source

	source            templateSource
	namespaces        *namespaceSelection
	evalErr           *EvaluationError
	templates         []*Template
	revision          uint64
	targetSetRevision uint64
	namespaceRevision uint64
	exemptions        gate.ExemptionSet

	releasing bool
	// runOptions are those of the current Run.
	runOptions RunOptions

	pending atomic.Bool
	// mu guards the dirty sets and change sets, which view callbacks update from other goroutines.
	mu sync.Mutex
}

// New returns an Evaluation that compiles and reads nothing until Run. It retains policy and does not modify it.
func New(cluster *Cluster, policy *v1.ConfigurationPolicy, options Options) *Evaluation {
	e := &Evaluation{cluster: cluster, policy: policy, options: options, objects: cmp.Or(options.Objects, cluster.Objects)}
	e.namespaces = newNamespaceSelection(e)
	e.source.open(e)
	e.pending.Store(true)
	return e
}

// RunOptions selects what Run evaluates in addition to the changed objects.
type RunOptions struct {
	// Retry evaluates the failed templates, scopes and targets again.
	Retry bool
	// Poll implies Retry, and renders the templates that use time or random values again.
	Poll bool
}

// RegisterReads registers the keys that Run will read, so that the source can choose watches for many policies at once.
func (e *Evaluation) RegisterReads(ctx context.Context) { e.prepareTemplates(ctx, RunOptions{}) }

// prepareTemplates creates the scopes of new templates and namespaces, and reports whether there were any.
func (e *Evaluation) prepareTemplates(ctx context.Context, options RunOptions) (opened bool) {
	e.refreshTemplates(ctx, options)
	if options.Retry && e.namespaces.err != nil {
		e.namespaces.handleChange(objects.Change{})
	}
	e.namespaces.refresh(ctx)
	for _, t := range e.templates {
		if !t.resolved || t.namespaceRevision != e.namespaces.revision {
			t.syncScopes(ctx)
			opened = true
		}
	}
	return opened
}

// FindUpcomingCreates yields the missing objects that the templates after t name and have not evaluated yet.
func (t *Template) FindUpcomingCreates(ctx context.Context) iter.Seq2[*Template, objects.Key] {
	return func(yield func(*Template, objects.Key) bool) {
		for _, laterTemplate := range t.evaluation.templates[t.Index+1:] {
			for _, s := range laterTemplate.scopes {
				for target := range s.targets.values() {
					key := target.key
					if target.origin != byName || target.result != nil || laterTemplate.IsMustNotHave() ||
						laterTemplate.templatedNamespace || laterTemplate.findExemption(key) != nil {
						break
					}
					live, err := target.view.Get(ctx, laterTemplate.Resource, key)
					if live == nil && err == nil && !yield(laterTemplate, key) {
						return
					}
				}
			}
		}
	}
}

// Run updates every result. Templates run in order, and each is remediated before the next
// is evaluated, so that a later template can use an object that an earlier one created.
func (e *Evaluation) Run(ctx context.Context, options RunOptions) {
	options.Retry = options.Retry || options.Poll
	e.runOptions = options
	e.pending.Store(false)
	if e.prepareTemplates(ctx, options) {
		e.objects.StartWatches()
	}
	e.namespaceRevision = e.namespaces.revision
	for _, t := range e.templates {
		if t.run(ctx, options) {
			e.namespaces.refresh(ctx)
		}
	}
	if e.namespaceRevision != e.namespaces.revision {
		// The selected namespaces changed during the run, so the earlier templates need another one.
		e.RequestRun()
	}
}

// HasPendingChanges reports whether an input has changed since the last Run started.
func (e *Evaluation) HasPendingChanges() bool { return e.pending.Load() }

// RefreshNamespaces updates the set of selected namespaces, and returns its revision.
func (e *Evaluation) RefreshNamespaces(ctx context.Context) uint64 {
	e.namespaces.refresh(ctx)
	return e.namespaces.revision
}

// NamespaceRevision returns the revision of the selected namespaces that the latest Run used.
func (e *Evaluation) NamespaceRevision() uint64 { return e.namespaceRevision }

// Policy returns the policy under evaluation.
func (e *Evaluation) Policy() *v1.ConfigurationPolicy { return e.policy }

// EvaluationError returns the error from loading the policy's templates, or nil.
func (e *Evaluation) EvaluationError() *EvaluationError { return e.evalErr }

// Templates returns the policy's object templates, in order.
func (e *Evaluation) Templates() []*Template { return e.templates }

// Revision returns a counter that increases whenever the policy's report may have changed.
func (e *Evaluation) Revision() uint64 { return e.revision }

// TargetSetRevision returns a counter that increases whenever the set of addressed objects may have changed.
func (e *Evaluation) TargetSetRevision() uint64 { return e.targetSetRevision }

// HasErrors reports whether any template or object failed, in which case the set of addressed objects may be incomplete.
func (e *Evaluation) HasErrors() bool {
	if e.evalErr != nil {
		return true
	}
	for _, t := range e.templates {
		if evalErr := t.EvaluationError(); evalErr != nil && evalErr.Reason != AllSkipped || len(t.failedTargets)+len(t.failedScopes) > 0 {
			return true
		}
	}
	return false
}

// Release frees all results and all subscriptions except the namespace selection. A later Run evaluates everything.
func (e *Evaluation) Release() {
	e.releasing = true
	e.setTemplates(nil)
	e.releasing = false
	e.source.close()
}

// Close frees all results and subscriptions.
func (e *Evaluation) Close() {
	e.Release()
	e.namespaces.view.Close()
}

func (e *Evaluation) isEnforcing() bool { return e.policy.Spec.RemediationAction.IsEnforce() }

// markDirty calls record with e.mu held, and notifies Options.OnChange.
func (e *Evaluation) markDirty(record func()) {
	e.mu.Lock()
	record()
	e.mu.Unlock()
	e.pending.Store(true)
	if e.options.OnChange != nil {
		e.options.OnChange()
	}
}
