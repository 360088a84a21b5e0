package evaluate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// renderResult is a definition with its Go templates resolved.
type renderResult struct {
	definition *compare.Definition
	// key is the name and namespace as rendered; either may be empty.
	key     objects.Key
	secrets *redact.Set
	skipped bool
	evalErr *EvaluationError
}

// renderCache caches one renderResult until an object that it looked up changes. There is one per template,
// per namespace or per object, depending on the variables that the Go template uses.
type renderCache struct {
	// invalidate marks the users of the result as dirty. It is called with Evaluation.mu held.
	invalidate func()
	valid      atomic.Bool
	// current is result.definition, for lock-free reads by other policies. It is nil during rendering.
	current atomic.Pointer[compare.Definition]

	mu     sync.Mutex
	view   objects.View
	live   *objects.Object
	result renderResult
}

func (r *renderCache) get(ctx context.Context, t *Template, target render.Target, live *objects.Object) renderResult {
	if t.goTemplate == nil {
		return r.result
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.valid.Load() && isSameVersion(r.live, live) {
		return r.result
	}
	r.current.Store(nil)
	r.valid.Store(true)
	if r.view == nil {
		r.view = t.evaluation.objects.View(func(objects.Change) {
			r.valid.Store(false)
			t.evaluation.markDirty(r.invalidate)
		})
	}
	r.live = live
	if live != nil {
		target.Object = live.Content()
	}
	target.Secrets = t.findTargetSecrets(target)
	var reader objects.Reader = r.view
	if r == &t.sharedRender {
		reader = t.evaluation.recordLookups(reader, &t.recordedLookups)
	}
	output, err := t.goTemplate.Render(ctx, reader, target)
	r.view.ReleaseUnused()
	r.result = t.parseRenderOutput(output, err, r.result.definition)
	if evalErr := t.checkDefinition(ctx, r.result); evalErr != nil {
		r.result = renderResult{evalErr: evalErr}
	}
	r.current.Store(r.result.definition)
	return r.result
}

func (r *renderCache) close() {
	if r != nil && r.view != nil {
		r.view.Close()
		r.valid.Store(false)
	}
}

// parseRenderOutput returns the previous definition if the output is equal to it, so that cached findings remain valid.
func (t *Template) parseRenderOutput(output render.Output, err error, previous *compare.Definition) renderResult {
	if output.Skipped {
		return renderResult{skipped: true}
	}
	if err != nil {
		return renderResult{evalErr: &EvaluationError{RenderFailed, err}}
	}
	content, isMap := output.Value.(map[string]any)
	if !isMap {
		return renderResult{evalErr: &EvaluationError{InvalidDefinition, errors.New("the resolved objectDefinition is not a map")}}
	}
	id, valid := parseIdentity(content)
	if !valid {
		return renderResult{evalErr: &EvaluationError{Reason: InvalidIdentity}}
	}
	return t.compileDefinition(content, renderResult{definition: previous, key: id.Key, secrets: output.Secrets})
}

func (t *Template) rendersPerObject() bool {
	if t.goTemplate == nil || t.Name == "" && t.selector == nil {
		return false
	}
	dependencies := t.goTemplate.Dependencies()
	return dependencies.Object || dependencies.Name
}

func (t *Template) rendersPerNamespace() bool {
	return t.goTemplate != nil && t.goTemplate.Dependencies().Namespace
}

// resolveObjectKey validates the rendered name and namespace against target, and returns the object's full key.
// A field of target is empty if only the rendered definition provides it.
func (t *Template) resolveObjectKey(r renderResult, target objects.Key) (objects.Key, *EvaluationError) {
	switch {
	case r.evalErr != nil:
		return target, r.evalErr
	case target.Name == "":
		target.Name = r.key.Name
	case t.selector != nil && r.key.Name != "" && r.key.Name != target.Name:
		return target, &EvaluationError{Reason: NameMismatch}
	}
	bySelector := !t.evaluation.namespaces.spec.IsEmpty()
	switch {
	case !t.Resource.Namespaced:
		if bySelector && r.key.Namespace != "" {
			return target, &EvaluationError{Reason: NamespaceMismatch}
		}
	case !t.templatedNamespace:
	case bySelector:
		if r.key.Namespace != "" && r.key.Namespace != target.Namespace {
			return target, &EvaluationError{Reason: NamespaceMismatch}
		}
	case r.key.Namespace == "":
		return target, &EvaluationError{Reason: NoRenderedNamespace}
	default:
		target.Namespace = r.key.Namespace
	}
	return target, nil
}
