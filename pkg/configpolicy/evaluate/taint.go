package evaluate

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// keyScan caches whether a definition has a secret value in a map key, because many targets share one definition.
type keyScan struct {
	definition   *compare.Definition
	hasSecretKey bool
}

func (t *Template) newTaintID(key objects.Key) taint.ID {
	return taint.ID{Kind: t.Resource.GroupKind(), Key: key}
}

func (t *Template) getTaintFlags(key objects.Key) taint.Flags {
	return t.evaluation.cluster.Taints.Flags(t.newTaintID(key))
}

// addTaint taints the object of input if its definition was rendered with a secret. renderSecrets is a subset of input.secrets.
func (target *Target) addTaint(input *Finding, renderSecrets *redact.Set) {
	t, secrets := target.scope.template, input.secrets
	if !secrets.IsSensitive() || t.IsMustNotHave() {
		return
	}
	flags := t.getValueFlag()
	if t.hasSecretKey(input) {
		flags |= taint.InKeys
	}
	if target.origin == byName {
		// A tainted Namespace name is redacted for every object in it, so it must be one that the policy introduces.
		isPublicNamespace := t.Resource.GroupKind() == objects.Namespaces.GroupKind() && (input.Live != nil || !target.IsEnforced())
		if secrets.RedactName(input.Key.Name) != input.Key.Name && !isPublicNamespace {
			flags |= taint.InName
		}
		if target.scope.namespace == t.namespace && secrets.RedactName(input.Key.Namespace) != input.Key.Namespace {
			flags |= taint.InNamespace
		}
	}
	t.evaluation.cluster.Taints.Add(t.newTaintID(input.Key), flags, t.secrets, renderSecrets)
}

// getValueFlag returns InValues, or 0 for a Secret, whose values are redacted without a taint.
func (t *Template) getValueFlag() taint.Flags {
	if t.Resource.GroupKind() == objects.Secrets.GroupKind() {
		return 0
	}
	return taint.InValues
}

func (t *Template) hasSecretKey(f *Finding) bool {
	scan := t.keyScan.Load()
	if scan == nil || scan.definition != f.Definition {
		scan = &keyScan{f.Definition, taint.HasSecretKey(f.Definition.Content(), f.secrets)}
		t.keyScan.Store(scan)
	}
	return scan.hasSecretKey
}

// saveTaints stores the taints of the enforced targets before their writes. If that fails, it replaces those writes with errors.
func (t *Template) saveTaints(ctx context.Context, targets []*Target) {
	taints := t.evaluation.cluster.Taints
	isUnsaved := func(target *Target) bool {
		f := target.Finding()
		return f.secrets.IsSensitive() && target.IsEnforced() && !taints.IsSaved(t.newTaintID(f.Key))
	}
	if t.IsMustNotHave() || !slices.ContainsFunc(targets, isUnsaved) {
		return
	}
	t.addUpcomingTaints()
	err := taints.Save(ctx, t.evaluation.policy.Namespace)
	if err == nil {
		return
	}
	for _, target := range targets {
		if target.PlannedWrite().Action == NoAction || !isUnsaved(target) {
			continue
		}
		state := UpdateFailed
		if target.PlannedWrite().Action == Create {
			state = CreateFailed
		}
		target.result = &Result{Finding: target.Finding().withError(state, err)}
		target.write = nil
	}
}

// addUpcomingTaints taints the objects that the templates after t name and will render with a secret, so that one request saves all.
func (t *Template) addUpcomingTaints() {
	for _, laterTemplate := range t.evaluation.templates[t.Index+1:] {
		readsSecret := laterTemplate.secrets.IsSensitive() ||
			laterTemplate.goTemplate != nil && laterTemplate.goTemplate.Dependencies().Secret
		if !readsSecret || laterTemplate.Name == "" || laterTemplate.templatedNamespace || laterTemplate.IsMustNotHave() {
			continue
		}
		for namespace := range laterTemplate.scopes {
			id := laterTemplate.newTaintID(objects.Key{Namespace: namespace, Name: laterTemplate.Name})
			t.evaluation.cluster.Taints.Add(id, laterTemplate.getValueFlag(), laterTemplate.secrets)
		}
	}
}

// findTargetSecrets returns the secret values that the context of a rendering for target may contain.
func (t *Template) findTargetSecrets(target render.Target) *redact.Set {
	dependencies := t.goTemplate.Dependencies()
	key := objects.Key{Namespace: target.Namespace, Name: target.Name}
	if dependencies.Object && target.Object != nil {
		return t.evaluation.cluster.Taints.FindSecretsIn(t.newTaintID(key), target.Object, "")
	}
	if !dependencies.Name && !dependencies.Namespace {
		return nil
	}
	return t.findSecretNames(key)
}

// findSecretNames returns the parts of key that another template rendered from a secret, or nil.
func (t *Template) findSecretNames(key objects.Key) *redact.Set {
	var names []string
	redacted := t.redactTaintedKey(key, key)
	if redacted.Name != key.Name {
		names = append(names, key.Name)
	}
	if redacted.Namespace != key.Namespace {
		names = append(names, key.Namespace)
	}
	return redact.FromValues(names...)
}

// redactTaintedKey masks each tainted part of key that is still unchanged in redacted, unless the policy contains it literally.
func (t *Template) redactTaintedKey(key, redacted objects.Key) objects.Key {
	flags := t.getTaintFlags(key)
	if flags.Has(taint.InName) && redacted.Name == key.Name && !isPublicName(key.Name, t.Name) {
		redacted.Name = redact.Placeholder
	}
	if flags.Has(taint.InNamespace) && redacted.Namespace == key.Namespace && !isPublicName(key.Namespace, t.namespace) {
		redacted.Namespace = redact.Placeholder
	}
	return redacted
}

// isPublicName reports whether name identifies no object, or equals the declaredName of a template.
// A declared name that was rendered from a secret is masked with Template.secrets instead.
func isPublicName(name, declaredName string) bool {
	return name == "" || name == "-" || name == declaredName
}

// MayContainSecret reports whether any definition of f's object, from this or another template, was rendered with a secret.
func (t *Template) MayContainSecret(f *Finding) bool {
	return t.TemplateSecrets(f).IsSensitive() || t.getTaintFlags(f.Key) != 0
}

// collectKnownSecrets returns the secrets of all definitions of f's object. If some are unknown, as after a restart, it
// includes every string of the object that f.Definition does not have.
func (t *Template) collectKnownSecrets(f *Finding) *redact.Set {
	flags := t.getTaintFlags(f.Key)
	if flags == 0 {
		return t.TemplateSecrets(f)
	}
	known, isComplete := t.evaluation.cluster.Taints.KnownSecrets(t.newTaintID(f.Key))
	secrets := redact.Union(t.TemplateSecrets(f), known, t.findSecretNames(f.Key))
	if isComplete || f.Live == nil {
		return secrets
	}
	var publicText []byte
	if f.Definition != nil {
		publicText, _ = json.Marshal(f.Definition.Content()) // It was decoded from JSON.
	}
	return redact.Union(secrets, redact.FromTaintedObject(f.Live.Content(), flags.Has(taint.InKeys), string(publicText)))
}
