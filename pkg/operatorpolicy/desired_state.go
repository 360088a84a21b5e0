package operatorpolicy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// DesiredState is a rendered policy, or the error that prevented rendering it. Its exported methods do not modify it.
type DesiredState struct {
	policy  *v1beta1.OperatorPolicy
	secrets *redact.Set
	err     *evaluationError
	// renderFailed means that a template failed, and that rendering again may succeed.
	renderFailed bool

	subscription subscriptionSpec
	versions     []string
	// group is nil if spec.operatorGroup is not set.
	group *groupSpec
	// groupErr is reported only if the Subscription is valid.
	groupErr *evaluationError
	// manifest is nil if no catalog provides the package.
	manifest *packageManifest
	// defaultedFrom, if set, is the spec of the live Subscription at the time that defaults were applied.
	defaultedFrom *string
	// hasSubscriptionKey means that the Subscription's name and namespace are known.
	hasSubscriptionKey bool
	// hasUnknownSecrets means that the live objects may contain secret values that this process has not rendered.
	hasUnknownSecrets bool
}

// evaluationError prevents a complete evaluation of a policy. A policy with any such error performs no writes.
type evaluationError struct {
	scope   errorScope
	message string
	// kind is the resource that could not be read.
	kind objects.Resource
}

// errorScope is the part of an evaluation that an evaluationError invalidates.
type errorScope int

const (
	// scopeTransient is an error that may clear without an edit, so the previous conditions are kept.
	scopeTransient errorScope = iota
	scopeWholePolicy
	scopeGroupOnly
	scopeReadFailed
	scopeOLMMissing
)

func newEvaluationError(scope errorScope, format string, args ...any) *evaluationError {
	return &evaluationError{scope: scope, message: fmt.Sprintf(format, args...)}
}

// Render resolves the templates and validates the result.
func (p *Policy) Render(ctx context.Context, lookups objects.Reader) *DesiredState {
	ds := &DesiredState{policy: p.source, secrets: p.secrets}
	if p.compileErr != nil {
		ds.err = newEvaluationError(scopeTransient, "%v", p.compileErr)
		return ds
	}
	renderSection := func(s section) (map[string]any, error) {
		if s.template == nil {
			return s.content, s.err
		}
		output, err := s.template.Render(ctx, lookups, render.Target{})
		if err != nil {
			ds.renderFailed = true
			return nil, err
		}
		ds.secrets = redact.Union(ds.secrets, output.Secrets)
		content, isMap := output.Value.(map[string]any)
		if !isMap {
			return nil, errors.New("the resolved template is not a map")
		}
		return content, nil
	}
	ds.err = ds.parseVersions(renderSection(p.versions))
	if ds.err == nil {
		ds.err = ds.parseSubscriptionSpec(renderSection(p.subscription))
	}
	if ds.err == nil && (p.group.content != nil || p.group.err != nil) {
		ds.groupErr = ds.parseGroupSpec(renderSection(p.group))
	}
	return ds
}

// IsSensitive reports whether ds was rendered with a secret value.
func (ds *DesiredState) IsSensitive() bool { return ds.secrets.IsSensitive() }

// RenderFailed reports whether a template failed, in which case Render should be retried.
func (ds *DesiredState) RenderFailed() bool { return ds.renderFailed }

func decodeStrictly(content map[string]any, target any) error {
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(target)
}

func (ds *DesiredState) parseVersions(content map[string]any, err error) *evaluationError {
	var list struct{ Versions []string }
	if err == nil {
		err = decodeStrictly(content, &list)
	}
	if err != nil {
		return newEvaluationError(scopeWholePolicy, "unable to create template resolver: could not resolve the version template: %v", err)
	}
	for version := range strings.SplitSeq(strings.Join(list.Versions, ","), ",") {
		version = strings.TrimSpace(version)
		if version != "" {
			ds.versions = append(ds.versions, version)
		}
	}
	return nil
}

func (ds *DesiredState) parseSubscriptionSpec(content map[string]any, err error) *evaluationError {
	if err != nil {
		return newEvaluationError(scopeWholePolicy, "could not build subscription: %v", err)
	}
	name, _ := content["name"].(string)
	if name == "" {
		return newEvaluationError(scopeWholePolicy, "name is required in spec.subscription")
	}
	if violations := validation.IsDNS1123Label(name); len(violations) > 0 {
		return newEvaluationError(scopeWholePolicy, "the name '%s' used for the subscription is invalid: %s", name,
			strings.Join(violations, ", "))
	}
	if namespace, _ := content["namespace"].(string); namespace != "" && !isNamespace(namespace) {
		return newInvalidNamespaceError(namespace)
	}
	if err := decodeStrictly(content, &ds.subscription); err != nil {
		return newEvaluationError(scopeWholePolicy, "the policy spec.subscription is invalid: %v", err)
	}
	if ds.subscription.InstallPlanApproval != "" {
		return newEvaluationError(scopeWholePolicy, "installPlanApproval is prohibited in spec.subscription")
	}
	return nil
}

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func newInvalidNamespaceError(name string) *evaluationError {
	return newEvaluationError(scopeWholePolicy, "the namespace '%s' used for the subscription is not a valid namespace identifier", name)
}

func (ds *DesiredState) parseGroupSpec(content map[string]any, err error) *evaluationError {
	if err != nil {
		return newEvaluationError(scopeGroupOnly, "could not build operator group: %v", err)
	}
	ds.group = &groupSpec{}
	ds.group.Namespace, _ = content["namespace"].(string)
	if name, _ := content["name"].(string); name == "" {
		return newEvaluationError(scopeGroupOnly, "name is required in spec.operatorGroup")
	}
	if err := decodeStrictly(content, ds.group); err != nil {
		return newEvaluationError(scopeGroupOnly, "the policy spec.operatorGroup is invalid: %v", err)
	}
	return nil
}

func (ds *DesiredState) key() objects.Key {
	return objects.Key{Namespace: ds.subscription.Namespace, Name: ds.subscription.Name}
}

// formatManagedByValue returns the value of the managed annotation on the policy's Subscription.
func (ds *DesiredState) formatManagedByValue() string {
	return ds.policy.Namespace + "." + ds.policy.Name
}

func (ds *DesiredState) isMustNotHave() bool {
	return ds.policy.Spec.ComplianceType == v1beta1.MustNotHave
}

// isEnforcing reports whether the policy may write. Every write depends on it.
func (ds *DesiredState) isEnforcing() bool {
	return ds.policy.Spec.RemediationAction.IsEnforce() && ds.err == nil
}

func (ds *DesiredState) allowsUpgrades() bool {
	return ds.policy.Spec.UpgradeApproval == v1beta1.ApproveAutomatic
}

// listAllowedVersions returns the CSVs that may be installed. An empty list allows all.
func (ds *DesiredState) listAllowedVersions() versionList {
	if len(ds.versions) == 0 || ds.subscription.StartingCSV == "" {
		return ds.versions
	}
	return append(slices.Clip(ds.versions), ds.subscription.StartingCSV)
}

type versionList []string

func (v versionList) allows(csv string) bool { return len(v) == 0 || slices.Contains(v, csv) }
