package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// Evaluator evaluates objects against policies. It is safe for concurrent use, and caches each namespace and param that it reads.
type Evaluator struct {
	// Reader supplies namespaces, params and other versions of an object.
	Reader objects.Reader
	// User and Authorizer may be nil: policies that need them are then skipped.
	User       user.Info
	Authorizer authorizer.UnconditionalAuthorizer
	// Taints identifies the params and Namespaces whose content no Failure may contain. It may be nil.
	Taints *taint.Registry

	namespaces decodeCache[*corev1.Namespace]
	params     decodeCache[runtime.Object]
}

// IsNamespaceTainted reports whether the Namespace object with name, which may be empty, may contain a secret value.
func (e *Evaluator) IsNamespaceTainted(name string) bool {
	return name != "" && e.Taints.Flags(taint.ID{Kind: objects.Namespaces.GroupKind(), Name: name}) != 0
}

// Subject is an object to evaluate.
type Subject struct {
	Resource objects.Resource
	Key      objects.Key
	Content  map[string]any
	// Stored means that the Reader has the object in every version that it serves.
	Stored bool
}

// Result is the result of evaluating one binding against one object.
type Result struct {
	Matched bool
	// SkipReason is the reason that a matching policy was not evaluated. It is empty if the policy was evaluated.
	SkipReason string
	// Excluded means that the policy was skipped only after its match conditions had excluded the object.
	Excluded bool
	Failures []Failure
	// AssumedNamespace means that the object's Namespace was required and not found, so one without labels was substituted.
	AssumedNamespace bool
}

// Failure is one reason for which the server would deny, warn or audit.
type Failure struct {
	// Param is "namespace/name", or the name alone.
	Param string `json:"param,omitempty"`
	// Index is the index of the validation. It is nil for a failure of the configuration, a match condition or an audit annotation.
	Index   *int                            `json:"index"`
	Actions []registration.ValidationAction `json:"actions"`
	Reason  metav1.StatusReason             `json:"reason"`
	Code    int                             `json:"code"`
	// Message is the API server's message, or StaticMessage if the object or the param is a Secret, or another input is tainted.
	Message string `json:"message"`
	// StaticMessage contains no data from the object or the param.
	StaticMessage string `json:"-"`
}

// Denies reports whether the server would reject the write.
func (f Failure) Denies() bool { return slices.Contains(f.Actions, registration.Deny) }

// RedactMessages replaces the Message of each of failures with its StaticMessage.
func RedactMessages(failures []Failure) {
	for i := range failures {
		failures[i].Message = failures[i].StaticMessage
	}
}

func getStatusCode(reason metav1.StatusReason) int {
	switch reason {
	case metav1.StatusReasonInvalid:
		return http.StatusUnprocessableEntity
	case metav1.StatusReasonForbidden:
		return http.StatusForbidden
	case metav1.StatusReasonUnauthorized:
		return http.StatusUnauthorized
	case metav1.StatusReasonRequestEntityTooLarge:
		return http.StatusRequestEntityTooLarge
	}
	return 0
}

const reasonNotEvaluable = "it applies only to deletions or subresources"

// GetSkipReason returns why p cannot be evaluated against any object, or "" if it can.
func (e *Evaluator) GetSkipReason(p *Policy) string {
	switch {
	case !p.matchesWholeObjects():
		return reasonNotEvaluable
	case p.variables.Has(cel.AuthorizerVarName) && (e.User == nil || e.Authorizer == nil):
		return "it reads authorizer, which needs a user and a cluster"
	case p.variables.HasAny("request.userInfo", "request.*") && e.User == nil:
		return "it reads request.userInfo, which needs a user"
	}
	return ""
}

// Evaluate evaluates subject as a create request or, if only that matches, as an update that changes nothing. It
// returns an error if a read fails.
func (e *Evaluator) Evaluate(ctx context.Context, policy *Policy, binding *Binding, subject Subject) (Result, error) {
	if IsExempt(subject.Resource) {
		return Result{}, nil
	}
	in := &inputReader{Evaluator: e, ctx: ctx, needsNamespace: policy.needsNamespace(binding)}
	result := in.evaluateSubject(policy, binding, subject)
	// The matcher reads the namespace before it checks the kind.
	result.AssumedNamespace = in.namespaceAssumed && (result.Matched || policy.MatchesResource(subject.Resource))
	return result, in.err
}

func (in *inputReader) evaluateSubject(policy *Policy, binding *Binding, subject Subject) Result {
	// The lister never returns NotFound, so the matcher never uses the nil client.
	matcher := generic.NewPolicyMatcher(matching.NewMatcher(namespaceLister{in}, nil))
	versions := findOtherVersions(subject.Resource, policy.Spec.MatchConstraints, binding.Spec.MatchResources)
	if subject.Stored {
		versions = slices.DeleteFunc(versions, func(version string) bool {
			_, served := in.resolveKind(subject.Resource.GroupKind().WithVersion(version))
			return !served
		})
	}
	interfaces := &admission.RuntimeObjectInterfaces{EquivalentResourceMapper: equivalentMapper{subject.Resource.Kind, versions}}
	requestUser := cmp.Or[user.Info](in.User, &user.DefaultInfo{})

	// excluded means that the match conditions excluded a request that the rules match.
	excluded := false
	for _, request := range policy.listRequests() {
		attributes := request.buildAttributes(subject.Resource, subject.Content, requestUser)
		matches, _, kind, err := matcher.DefinitionMatches(attributes, interfaces,
			validating.NewValidatingAdmissionPolicyAccessor(policy.Definition))
		if matches {
			matches, err = matcher.BindingMatches(attributes, interfaces, validating.NewValidatingAdmissionPolicyBindingAccessor(binding))
		}
		if in.recordError(err) != nil {
			break
		}
		switch skipReason := in.GetSkipReason(policy); {
		case !matches:
			continue
		case !request.isEvaluable():
			if excluded && kind == subject.Resource.GroupVersionKind &&
				!in.dispatchRequest(matcher, attributes, interfaces, policy, binding).validated {
				continue
			}
			return Result{Matched: true, SkipReason: reasonNotEvaluable, Excluded: excluded}
		case skipReason != "":
			return Result{Matched: true, SkipReason: skipReason}
		case kind == subject.Resource.GroupVersionKind:
			recorded := in.dispatchRequest(matcher, attributes, interfaces, policy, binding)
			excluded = recorded.isExcluded()
			if excluded {
				continue
			}
			return Result{Matched: true, Failures: recorded.failures}
		case !subject.Stored:
			return Result{Matched: true, SkipReason: "it needs the object in API version " + kind.GroupVersion().String()}
		}
		return in.evaluateInVersion(kind, policy, binding, subject.Key)
	}
	// Match conditions cannot read the namespace, so the substituted Namespace did not affect the result.
	in.namespaceAssumed = in.namespaceAssumed && !excluded
	return Result{}
}

// evaluateInVersion reads the object in the version of kind, which the API server converts it to, and evaluates that.
func (in *inputReader) evaluateInVersion(kind schema.GroupVersionKind, policy *Policy, binding *Binding, key objects.Key) Result {
	resource, _ := in.resolveKind(kind)
	object, err := in.Reader.Get(in.ctx, resource, key)
	if in.recordError(err) != nil || object == nil {
		return Result{}
	}
	return in.evaluateSubject(policy, binding, Subject{Resource: resource, Key: key, Content: object.Content()})
}

func (in *inputReader) resolveKind(kind schema.GroupVersionKind) (resource objects.Resource, served bool) {
	resource, err := in.Reader.Resolve(in.ctx, kind)
	if !apierror.IsUnknownKind(err) {
		_ = in.recordError(err)
	}
	return resource, err == nil
}

func (in *inputReader) dispatchRequest(matcher generic.PolicyMatcher, attributes admission.Attributes,
	interfaces admission.ObjectInterfaces, policy *Policy, binding *Binding,
) *failureRecorder {
	recorder := &failureRecorder{Validator: policy.validator, policy: policy, binding: binding, taints: in.Taints}
	hook := validating.PolicyHook{Policy: policy.Definition, Bindings: []*Binding{binding}, Evaluator: recorder}
	isSecret := attributes.GetKind().GroupKind() == objects.Secrets.GroupKind() ||
		policy.variables.Has(cel.NamespaceVarName) && in.IsNamespaceTainted(attributes.GetNamespace())
	if paramKind := policy.Spec.ParamKind; paramKind != nil {
		kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind)
		isSecret = isSecret || kind.GroupKind() == objects.Secrets.GroupKind()
		recorder.paramKind = kind.GroupKind()
		resource, served := in.resolveKind(kind)
		hook.ParamInformer = paramLister{inputReader: in, resource: resource}
		hook.ParamScope = meta.RESTScopeRoot
		if resource.Namespaced {
			hook.ParamScope = meta.RESTScopeNamespace
		}
		if !served {
			hook.ConfigurationError = fmt.Errorf("failed to find resource referenced by paramKind: '%v'", kind)
		}
	}

	err := validating.NewDispatcher(in, matcher).Dispatch(in.ctx, attributes, interfaces, []validating.PolicyHook{hook})
	if denial, isDenied := errors.AsType[*apierrors.StatusError](err); isDenied && len(recorder.failures) == 0 {
		// No validation ran. A configuration error denies the request regardless of the binding's validationActions.
		_, message, _ := strings.Cut(denial.ErrStatus.Message, " denied request: ")
		recorder.addFailure(Failure{Actions: []registration.ValidationAction{registration.Deny}, Message: message, StaticMessage: message})
	} else if len(recorder.failures) == 0 {
		_ = in.recordError(err)
	}
	if isSecret {
		RedactMessages(recorder.failures)
	}
	return recorder
}

// failureRecorder records every failure. The dispatcher returns only the first.
type failureRecorder struct {
	validating.Validator
	policy    *Policy
	binding   *Binding
	failures  []Failure
	taints    *taint.Registry
	paramKind schema.GroupKind
	// unmatched and validated mean that the match conditions were false and true, respectively, for at least one param.
	unmatched, validated bool
}

// isExcluded reports whether the match conditions excluded the request for every param.
func (r *failureRecorder) isExcluded() bool {
	return r.unmatched && !r.validated && len(r.failures) == 0
}

func (r *failureRecorder) addFailure(failure Failure) {
	failure.Reason = cmp.Or(failure.Reason, metav1.StatusReasonInvalid)
	failure.Code = getStatusCode(failure.Reason)
	r.failures = append(r.failures, failure)
}

func (r *failureRecorder) Validate(ctx context.Context, resource schema.GroupVersionResource, attributes *admission.VersionedAttributes,
	param runtime.Object, namespace *corev1.Namespace, budget int64, authz authorizer.UnconditionalAuthorizer,
) validating.ValidateResult {
	result := r.Validator.Validate(ctx, resource, attributes, param, namespace, budget, authz)
	r.unmatched = r.unmatched || result.Decisions == nil && result.AuditAnnotations == nil
	r.validated = r.validated || result.AuditAnnotations != nil
	var paramName string
	var isParamTainted bool
	if named, isNamed := param.(metav1.Object); isNamed {
		id := taint.ID{Kind: r.paramKind, Namespace: named.GetNamespace(), Name: named.GetName()}
		paramName = r.taints.RedactKey(id).String()
		isParamTainted = r.taints.Flags(id) != 0
	}
	previousCount := len(r.failures)
	for i, decision := range result.Decisions {
		if decision.Action != validating.ActionDeny {
			continue
		}
		failure := Failure{Param: paramName, Actions: r.binding.Spec.ValidationActions, Reason: decision.Reason, Message: decision.Message}
		failure.StaticMessage = "the policy could not be evaluated: " + RedactCause("", decision.Message)
		// AuditAnnotations is nil when a single decision applies to the whole evaluation.
		if result.AuditAnnotations != nil {
			validation := r.policy.Spec.Validations[i]
			failure.Index = new(i)
			failure.StaticMessage = BuildStaticMessage(validation.Expression, validation.Message)
			if decision.Evaluation == validating.EvalError {
				failure.StaticMessage = fmt.Sprintf("validation %d could not be evaluated: %s", i,
					RedactCause(validation.Expression, decision.Message))
			}
		}
		r.addFailure(failure)
	}
	for _, annotation := range result.AuditAnnotations {
		if annotation.Action == validating.AuditAnnotationActionError {
			r.addFailure(Failure{
				Param: paramName, Actions: []registration.ValidationAction{registration.Deny}, Message: annotation.Error,
				StaticMessage: "the audit annotation " + annotation.Key + " could not be evaluated: " + RedactCause("", annotation.Error),
			})
		}
	}
	if isParamTainted {
		RedactMessages(r.failures[previousCount:])
	}
	return result
}
