package prevent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// MaxTemplates limits the admission cost that one policy adds to writes on the cluster, and the size of its status.
const MaxTemplates = 100

// PolicyReconciler keeps the admission policies of one generation of a ConfigurationPolicy installed. It is not safe
// for concurrent use.
type PolicyReconciler struct {
	installer *Installer
	policy    *v1.ConfigurationPolicy
	key       objects.Key
	owners    []metav1.OwnerReference
	view      objects.View

	plans []*templatePlan
	// partial means that there may be more templates than plans. userUnknown means that the lookup of the agent's user name failed.
	planned, partial, userUnknown bool

	exemptions          gate.ExemptionSet
	allowsManualChanges bool

	status       []v1.PreventionStatus
	needsInstall atomic.Bool
	retryAt      time.Time
	failureCount int
}

// NewPolicyReconciler returns a reconciler that installs nothing until Plan is called. crd, if not nil, becomes the
// owner of the installed objects. notify is called, from any goroutine, when IsDue becomes true.
func (i *Installer) NewPolicyReconciler(policy *v1.ConfigurationPolicy, crd *objects.Object, notify func()) *PolicyReconciler {
	r := &PolicyReconciler{installer: i, policy: policy, key: objects.Key{Namespace: policy.Namespace, Name: policy.Name}}
	if !i.isInUse.Swap(true) {
		i.RequestGarbageCollection() // This ends the wait in StartOnDemand.
	}
	if crd != nil && !i.Hosted {
		r.owners = []metav1.OwnerReference{{
			APIVersion: objects.CRDs.GroupVersion().String(), Kind: objects.CRDs.Kind, Name: crd.Name, UID: crd.UID,
		}}
	}
	r.view = i.Store.View(func(objects.Change) {
		r.needsInstall.Store(true)
		notify()
	})
	return r
}

// Close stops the watches. The installed objects remain for as long as the policy requires them.
func (r *PolicyReconciler) Close() { r.view.Close() }

// Status returns the result of the latest Install.
func (r *PolicyReconciler) Status() []v1.PreventionStatus { return r.status }

// RetryAt returns the time at which to retry a failed Install, or zero if it succeeded.
func (r *PolicyReconciler) RetryAt() time.Time { return r.retryAt }

// IsDue reports whether Install must be called.
func (r *PolicyReconciler) IsDue() bool {
	isRetryDue := !r.retryAt.IsZero() && !r.installer.getClock().Now().Before(r.retryAt)
	return r.planned && (r.needsInstall.Load() || isRetryDue)
}

// NeedsPlan reports whether the last Plan lacked the agent's user name, and the name is now available.
func (r *PolicyReconciler) NeedsPlan(ctx context.Context) bool {
	if !r.userUnknown {
		return false
	}
	_, err := r.installer.getUserName(ctx)
	return err == nil
}

// Plan translates the templates of e after a Run. e is nil if the policy could not be evaluated.
func (r *PolicyReconciler) Plan(ctx context.Context, e *evaluate.Evaluation) {
	previous := r.plans
	r.plans, r.partial = nil, e == nil || e.EvaluationError() != nil
	var templates []*evaluate.Template
	if !r.partial {
		templates = e.Templates()
	}
	user, err := r.installer.getUserName(ctx)
	r.userUnknown = err != nil
	exemptions := Exemptions{User: user, Namespaces: slices.Compact(append([]string{r.key.Namespace}, r.installer.Namespaces...))}
	for i, t := range templates[:min(len(templates), MaxTemplates+1)] {
		var p *templatePlan
		if i < len(previous) {
			p = previous[i]
		}
		switch {
		case i == MaxTemplates:
			p = &templatePlan{
				state: v1.PreventionUnsupported, message: fmt.Sprintf("only the first %d object templates are covered", MaxTemplates),
			}
		case err != nil:
			p = newUnknownPlan("the agent does not know its own user name, and so cannot exempt itself: " + err.Error())
		default:
			p = planTemplate(ctx, p, t, r.key.String(), exemptions)
		}
		r.plans = append(r.plans, p)
	}
	if !r.planned || r.partial || !slices.Equal(previous, r.plans) {
		r.needsInstall.Store(true)
	}
	r.planned = true
}

// Install makes the cluster match the plan, and reports whether Status has changed.
func (r *PolicyReconciler) Install(ctx context.Context) (changed bool) {
	r.needsInstall.Store(false)
	action := r.selectAction()
	plans := map[string]*templatePlan{}
	for i, p := range r.plans {
		plans[BuildName(r.key, i)] = p.withExemptions(r.exemptions)
	}
	removeErr := r.removeUnplanned(ctx, plans)

	status, failed := make([]v1.PreventionStatus, len(r.plans)), removeErr != nil || r.userUnknown
	for i := range r.plans {
		entry, p := &status[i], plans[BuildName(r.key, i)]
		*entry = v1.PreventionStatus{Template: i, State: p.state, Message: p.message}
		if p.translation == nil {
			continue
		}
		entry.Name = BuildName(r.key, i)
		warnings, err := r.installTranslation(ctx, entry.Name, p.translation, action)
		if err != nil {
			failed = true
			entry.State = v1.PreventionError
			entry.Message = formatRejection(err)
			continue
		}
		entry.Action = action
		if len(warnings) > 0 {
			entry.Message = strings.TrimPrefix(entry.Message+"; type checking: "+strings.Join(warnings, "; "), "; ")
		}
	}
	if removeErr != nil && len(status) > 0 && status[0].State != v1.PreventionError {
		status[0].State = v1.PreventionError
		status[0].Message = "outdated admission policies could not be removed: " + removeErr.Error()
	}
	status = r.addRetainedEntries(ctx, status)
	if removeErr == nil { // Otherwise a retained binding may belong to an outdated admission policy, which must not be set to Deny.
		failed = !r.updateRetainedBindings(ctx, status) || failed
	}
	r.view.ReleaseUnused()

	if failed {
		r.failureCount++
		r.retryAt = r.installer.getClock().Now().Add(retryBackoff.Delay(r.failureCount))
	} else {
		r.failureCount = 0
		r.retryAt = time.Time{}
	}
	changed = !slices.Equal(status, r.status)
	r.status = status
	return changed
}

// formatRejection returns the message of err without the CEL expressions that a validation error quotes.
func formatRejection(err error) string {
	causes := apierror.GetCauses(err)
	if !apierrors.IsInvalid(err) || len(causes) == 0 {
		return err.Error()
	}
	cause := causes[0]
	if _, reason, found := strings.Cut(cause.Message, "compilation failed: "); found {
		cause.Message = getFirstLine(reason)
	}
	return "the API server refused " + cause.Field + ": " + cause.Message
}

func getFirstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

func (r *PolicyReconciler) buildLabels() labels.Set {
	return labels.Set{managedByLabel: objects.FieldManager, installationLabel: r.installer.computeID(), policyUIDLabel: string(r.policy.UID)}
}

// isForCurrentGeneration reports whether o was installed for this generation of the policy.
func (r *PolicyReconciler) isForCurrentGeneration(o *objects.Object) bool {
	return o.Labels()[policyUIDLabel] == string(r.policy.UID) && o.Annotation(generationAnnotation) == r.formatGeneration()
}

// formatGeneration returns the value of generationAnnotation. It includes the prevent annotation, which does not increment the generation.
func (r *PolicyReconciler) formatGeneration() string {
	return strings.TrimSuffix(strconv.FormatInt(r.policy.Generation, 10)+"/"+r.policy.Annotations[v1.PreventAnnotation], "/")
}

// isFromNewerVersion reports whether a newer release of the agent installed o for this generation of the policy.
func (r *PolicyReconciler) isFromNewerVersion(o *objects.Object) bool {
	version, _ := strconv.Atoi(o.Annotation(translatorAnnotation))
	return version > translatorVersion && r.isForCurrentGeneration(o)
}

func (r *PolicyReconciler) removeUnplanned(ctx context.Context, plans map[string]*templatePlan) error {
	return r.installer.deleteObjects(ctx, r.view, r.buildLabels().AsSelector(), func(o *objects.Object) (bool, error) {
		p := plans[o.Name]
		unknown := r.partial || p != nil && p.unknown
		return p != nil && p.translation != nil || unknown && r.isForCurrentGeneration(o) || r.isFromNewerVersion(o), nil
	})
}
